/* comm/gin.h: starting what serves a communicator's GIN puts. */
#pragma once
#include "comm/comm.h"

/* Collective, and needs the context current. Does nothing once it has succeeded. */
enum wf_cause wf_gin_start(struct wf_comm *comm, bool has_hosts, struct wf_error *err);
