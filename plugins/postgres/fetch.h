/* postgres/fetch.h: one visit to the database, within a time limit. */
#pragma once
#include <libpq-fe.h>
#include <stdint.h>

#include "base/error.h"

#define WF_PG_NAME_BYTES 1024

struct wf_pg_request {
    char server[4096]; /* a connection string */
    char cluster[WF_PG_NAME_BYTES], host[WF_PG_NAME_BYTES], job[WF_PG_NAME_BYTES];
    int64_t timeout_ms;
};

/* Gives rows of a name and a value, which the caller frees with PQclear. The connection is closed.
 * It returns within a second of the time limit, whatever libpq, the resolver or the server does. */
enum wf_cause wf_pg_fetch(const struct wf_pg_request *request, PGresult **rows,
                          struct wf_error *err);
