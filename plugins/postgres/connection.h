/* postgres/connection.h: reaching the server, and saying what went wrong without a password. */
#pragma once
#include <libpq-fe.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* Refuses a connection string of which libpq would quote a part that may be a password. */
enum wf_cause wf_pg_check_string(const char *text, struct wf_error *err);

/* Tries again while the server is full or starting, and fails at the deadline, unless libpq blocks,
 * as it does to look up a host. The caller closes *out even after an error. */
enum wf_cause wf_pg_connect(const char *text, uint64_t deadline_ns, PGconn **out,
                            struct wf_error *err);

/* Waits for poll's `events` on its socket. False at the deadline. */
bool wf_pg_await(const PGconn *connection, short events, uint64_t deadline_ns);

/* The error "WHAT: WORDS", with libpq's `words` on one line and without the password. */
enum wf_cause wf_pg_fail(const PGconn *connection, const char *what, const char *words,
                         const char *advice, struct wf_error *err);
