/* control/reception.h: the process's control socket, and the callers that came through it. Only
 * control.c uses this. */
#pragma once
#include "control/wire.h"

/* Listens, unless it does already, and the first time sets the process's endpoints. `deliver` takes
 * over each message; `trouble` hears that messages cannot come in. */
enum wf_cause wf_reception_open(struct wf_process *process, const struct wf_network_choice *network,
                                void (*deliver)(struct wf_message *),
                                void (*trouble)(const struct wf_error *), struct wf_error *err);

/* Whether a process of another host has a connection open that it has sent messages on. */
bool wf_reception_hears(const struct wf_key *name);

/* Ends those connections, with the reason why this process cannot connect back. */
void wf_reception_hang_up(const struct wf_key *name, const char *why);

/* For each turn of the control thread. */
void wf_reception_serve(void);

/* Frees the callers, once their ports have been closed. */
void wf_reception_close(void);
