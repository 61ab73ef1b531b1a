/* comm/announce.h: what the log says about a communicator, in the words that people search for. */
#pragma once
#include "comm/comm.h"

/* Once it has its rank, and before it waits for the others. */
void wf_announce_start(const struct wf_comm *comm);

/* Once it is connected: its network, the path to each peer, and its size. */
void wf_announce_ready(const struct wf_comm *comm);

void wf_announce_call(const struct wf_comm *comm, const struct wf_signature *call, const void *in,
                      const void *out);
