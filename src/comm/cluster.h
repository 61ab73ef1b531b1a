/* comm/cluster.h: setting up a communicator whose CPU ranks are on several hosts. */
#pragma once
#include "comm/comm.h"

/* Collective. Makes the segments, the network and the engine. */
enum wf_cause wf_cluster_connect(struct wf_comm *comm, const struct wf_hierarchy_request *request,
                                 struct wf_error *err);
