/* comm/connect.h: from a session whose members are known to a communicator that is ready. */
#pragma once
#include "comm/comm.h"

/* Collective. Needs the communicator's rank, size, device and session. After an error the caller
 * tells the peers, by leaving the session. */
enum wf_cause wf_comm_connect(struct wf_comm *comm, struct wf_error *err);
