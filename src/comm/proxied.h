/* comm/proxied.h: connecting a GPU rank to those of other hosts. */
#pragma once
#include "comm/comm.h"

/* Collective, once the ranks of each host have mapped each other. Needs the context current. */
enum wf_cause wf_proxied_connect(struct wf_comm *comm, struct wf_error *err);
