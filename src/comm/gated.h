/* comm/gated.h: giving gates (proto/gate.h) to ranks that take turns on a GPU. */
#pragma once
#include "comm/terms.h"

/* Collective, once the segments are mapped. Needs the context current. Going without gates is no
 * error. */
enum wf_cause wf_gated_connect(struct wf_comm *comm, const struct wf_offer *offers,
                               struct wf_error *err);
