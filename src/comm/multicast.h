/* comm/multicast.h: giving a communicator and its windows multicast, on all ranks or on none.
 *
 * Both calls are collective and need the context current. Going without multicast is no error. */
#pragma once
#include "comm/comm.h"

/* Once the segments are mapped. Fills comm->multicast. */
enum wf_cause wf_comm_open_multicast(struct wf_comm *comm, struct wf_error *err);

/* After wf_window_create has succeeded. Sets window->multicast if all ranks' memory suits. */
enum wf_cause wf_comm_bind_window(struct wf_comm *comm, struct wf_window *window,
                                  struct wf_error *err);
