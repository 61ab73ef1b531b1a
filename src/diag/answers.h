/* diag/answers.h: what a rank says to a peer that is waiting for it. Needs the control lock. */
#pragma once
#include "diag/monitor.h"

void wf_answer_question(struct wf_monitor *monitor, const struct wf_message *question);

/* The rank whose wait holds `monitor` up: itself, or one of another communicator with the same
 * actor. NULL if there is none. Sets *peer to whom that one has waited for longest. */
struct wf_monitor *wf_find_holdup(struct wf_monitor *monitor, int *peer);
