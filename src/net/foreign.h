/* net/foreign.h: starting other people's libraries without letting them take the program's signals.
 *
 * Some that libfabric links install handlers for SIGTERM and SIGSEGV as they are loaded, and their
 * threads would get signals that are meant for the program's. */
#pragma once
#include <signal.h>
#include <stdbool.h>

#include "base/error.h"

struct wf_signal_state {
    sigset_t mask;
    struct sigaction actions[32];
};

/* Only one thread at a time is between these two. */
void wf_foreign_enter(struct wf_signal_state *saved);
void wf_foreign_leave(const struct wf_signal_state *saved);

/* Whether so many more can be opened. Sets errno if not. */
bool wf_foreign_has_descriptors(int needed);

/* Fails unless enough descriptors and addresses are free for `user` to start. Such a library
 * reports a shortage as some other error, or never. */
enum wf_cause wf_foreign_check_room(const char *user, struct wf_error *err);
