/* postgres/fetch.c: the queries. Their waits end at the time limit, but libpq may block elsewhere,
 * as in looking up a host. So they run on a thread that can be given up on. */
#include "fetch.h"

#include <inttypes.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/thread.h"
#include "connection.h"

#define SCHEMA_VERSION "1"

/* A thread that is left behind may be inside a library while the process's exit takes that down, so
 * it gets this long to end by itself. */
#define WIND_UP_NS WF_SECOND

struct visit {
    struct wf_pg_request request;
    uint64_t deadline_ns;
    PGresult *rows;
    struct wf_error error;
    atomic_int users; /* the thread and its starter */
};

static void release(struct visit *visit)
{
    /* Pairs with the other user's call; all its use comes before the free. */
    if (atomic_fetch_sub_explicit(&visit->users, 1, memory_order_acq_rel) > 1)
        return;
    PQclear(visit->rows);
    free(visit);
}

static enum wf_cause fail_late(const struct wf_pg_request *request, const char *step,
                               struct wf_error *err)
{
    return wf_fail(err, WF_SYSTEM, WF_THIS_RANK,
                   "check the server that WEFT_POSTGRES names, or raise WEFT_POSTGRES_TIMEOUT",
                   "PostgreSQL has not %s within %g s", step, (double)request->timeout_ms / 1000);
}

static const char *advice_for(const char *code)
{
    if (code && (!strcmp(code, "42P01") || !strcmp(code, "3F000") || !strcmp(code, "42883")))
        return "load postgres-schema.sql into the database that WEFT_POSTGRES names";
    if (code && !strcmp(code, "42501"))
        return "grant this role USAGE on the schema weft and SELECT on its tables";
    return "look at the server's log";
}

/* The first result of the query that has been sent. NULL at the deadline, or without a server. */
static PGresult *receive(PGconn *connection, uint64_t deadline_ns)
{
    for (PGresult *first = NULL, *next;;) {
        while (PQisBusy(connection)) {
            if (!wf_pg_await(connection, POLLIN, deadline_ns) || !PQconsumeInput(connection)) {
                PQclear(first);
                return NULL;
            }
        }
        if (!(next = PQgetResult(connection)))
            return first;
        if (first)
            PQclear(next);
        else
            first = next;
    }
}

/* Replaces visit->rows. */
static enum wf_cause ask(struct visit *visit, PGconn *connection, const char *query, int count,
                         const char *const *values)
{
    PQclear(visit->rows);
    bool sent = PQsendQueryParams(connection, query, count, NULL, values, NULL, NULL, 0);
    visit->rows = sent ? receive(connection, visit->deadline_ns) : NULL;
    ExecStatusType status = PQresultStatus(visit->rows);
    if (status == PGRES_TUPLES_OK || status == PGRES_COMMAND_OK)
        return WF_OK;
    const char *words = PQresultErrorField(visit->rows, PG_DIAG_MESSAGE_PRIMARY);
    return wf_pg_fail(connection, "cannot read the settings from PostgreSQL",
                      words ? words : PQerrorMessage(connection),
                      advice_for(PQresultErrorField(visit->rows, PG_DIAG_SQLSTATE)), &visit->error);
}

/* In one transaction, so that the server's own limit does not stay with a pooled connection. */
static enum wf_cause query(struct visit *visit, PGconn *connection)
{
    const struct wf_pg_request *request = &visit->request;
    char limit_ms[24];
    snprintf(limit_ms, sizeof limit_ms, "%" PRId64, request->timeout_ms);
    WF_TRY(ask(visit, connection, "BEGIN READ ONLY", 0, NULL));
    WF_TRY(ask(visit, connection, "SELECT set_config('statement_timeout', $1, true)", 1,
               (const char *[]){ limit_ms }));
    WF_TRY(ask(visit, connection, "SELECT version FROM weft.schema_version", 0, NULL));
    const char *version = PQntuples(visit->rows) == 1 ? PQgetvalue(visit->rows, 0, 0) : "unknown";
    if (strcmp(version, SCHEMA_VERSION) != 0)
        return wf_fail(&visit->error, WF_SYSTEM, WF_THIS_RANK,
                       "use the plugin and postgres-schema.sql of one release",
                       "the database's schema is version %.16s, and the plugin reads version %s",
                       version, SCHEMA_VERSION);
    WF_TRY(ask(visit, connection, "SELECT name, value FROM weft.settings_for($1, $2, $3)", 3,
               (const char *[]){ request->cluster, request->host, request->job }));
    if (PQsendQuery(connection, "COMMIT"))
        PQclear(receive(connection, visit->deadline_ns));
    return WF_OK;
}

static void *run(void *argument)
{
    struct visit *visit = argument;
    PGconn *connection = NULL;
    const char *step = "accepted a connection";
    enum wf_cause cause =
        wf_pg_connect(visit->request.server, visit->deadline_ns, &connection, &visit->error);
    if (cause == WF_OK) {
        step = "answered the query for the settings";
        cause = query(visit, connection);
    }
    if (cause != WF_OK && wf_now_ns() >= visit->deadline_ns)
        fail_late(&visit->request, step, &visit->error);
    PQfinish(connection);
    release(visit);
    return NULL;
}

enum wf_cause wf_pg_fetch(const struct wf_pg_request *request, PGresult **rows,
                          struct wf_error *err)
{
    pthread_t thread;
    uint64_t timeout_ns = (uint64_t)request->timeout_ms * WF_MS;
    WF_TRY(wf_pg_check_string(request->server, err));
    struct visit *visit = malloc(sizeof *visit);
    if (!visit)
        return wf_fail_memory(err, "a request to PostgreSQL");
    *visit =
        (struct visit){ .request = *request, .deadline_ns = wf_now_ns() + timeout_ns, .users = 2 };
    if (wf_thread_start(&thread, "weft-postgres", run, visit, err) != WF_OK) {
        free(visit);
        return err->cause;
    }
    struct timespec end = wf_wall_deadline(timeout_ns + WIND_UP_NS);
    if (pthread_timedjoin_np(thread, NULL, &end) != 0) {
        pthread_detach(thread);
        fail_late(request, "been looked up and reached", err);
    } else if ((*err = visit->error).cause == WF_OK) {
        *rows = visit->rows;
        visit->rows = NULL;
    }
    release(visit);
    return err->cause;
}
