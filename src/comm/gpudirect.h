/* comm/gpudirect.h: moving the slots that the network reads and writes into the GPU's memory. */
#pragma once
#include "comm/comm.h"

/* False if the settings turn it off. */
bool wf_gpudirect_is_wanted(const struct wf_settings *settings);

/* Collective, once the routes are open and before the tours are. Gives the engine and all these
 * networks a twin (net/twin.h) if that passes its test on every rank, and else leaves them as they
 * were. An error is the communicator's, and not one of GPUDirect. */
enum wf_cause wf_gpudirect_open(struct wf_comm *comm, struct wf_net *const *nets, int count,
                                struct wf_error *err);
