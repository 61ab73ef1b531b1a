/* comm/multicast.c: taking all ranks through the set-up of multicast. */
#include "comm/multicast.h"

#include <string.h>

enum wf_cause wf_comm_open_multicast(struct wf_comm *comm, struct wf_error *err)
{
    (void)err;
    strcpy(comm->multicast.why_not, "Weft does not set multicast up yet");
    return WF_OK;
}

enum wf_cause wf_comm_bind_window(struct wf_comm *comm, struct wf_window *window,
                                  struct wf_error *err)
{
    (void)comm, (void)window, (void)err;
    return WF_OK;
}
