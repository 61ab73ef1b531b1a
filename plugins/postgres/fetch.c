/* postgres/fetch.c: the queries. They run on a thread that can be given up on, since libpq has no
 * limit on looking up a host, nor on a server that stops answering. */
#include "fetch.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "connection.h"

#define SCHEMA_VERSION "1"
#define WIND_UP_NS (250 * WF_MS)

/* The thread frees it if it has been abandoned, and otherwise its starter does. */
struct visit {
    struct wf_pg_request request;
    uint64_t deadline_ns;
    PGresult *rows;
    struct wf_error error;

    pthread_mutex_t lock; /* for what follows */
    pthread_cond_t ended;
    int socket; /* a second descriptor of the connection's, or -1 */
    bool done, abandoned;
};

static void destroy(struct visit *visit)
{
    PQclear(visit->rows);
    pthread_cond_destroy(&visit->ended);
    pthread_mutex_destroy(&visit->lock);
    free(visit);
}

static const char *advice_for(const char *code)
{
    if (code && (!strcmp(code, "42P01") || !strcmp(code, "3F000") || !strcmp(code, "42883")))
        return "load postgres-schema.sql into the database that WEFT_POSTGRES names";
    if (code && !strcmp(code, "42501"))
        return "grant this role USAGE on the schema weft and SELECT on its tables";
    return "look at the server's log";
}

/* Replaces visit->rows. */
static enum wf_cause ask(struct visit *visit, PGconn *connection, const char *query, int count,
                         const char *const *values)
{
    PQclear(visit->rows);
    visit->rows = PQexecParams(connection, query, count, NULL, values, NULL, NULL, 0);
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
    PQclear(PQexec(connection, "COMMIT"));
    return WF_OK;
}

/* libpq closes its descriptor when it likes, so the starter gets one of its own to shut down. False
 * if it has given up already. */
static bool share_socket(struct visit *visit, const PGconn *connection)
{
    pthread_mutex_lock(&visit->lock);
    bool wanted = !visit->abandoned;
    if (wanted)
        visit->socket = fcntl(PQsocket(connection), F_DUPFD_CLOEXEC, 0);
    pthread_mutex_unlock(&visit->lock);
    return wanted;
}

static void *run(void *argument)
{
    struct visit *visit = argument;
    PGconn *connection = NULL;
    enum wf_cause cause =
        wf_pg_connect(visit->request.server, visit->deadline_ns, &connection, &visit->error);
    if (cause == WF_OK && share_socket(visit, connection))
        cause = query(visit, connection);
    visit->error.cause = cause;
    PQfinish(connection);
    pthread_mutex_lock(&visit->lock);
    if (visit->socket >= 0)
        close(visit->socket);
    bool abandoned = visit->abandoned;
    visit->done = true;
    pthread_cond_signal(&visit->ended);
    pthread_mutex_unlock(&visit->lock);
    if (abandoned)
        destroy(visit);
    return NULL;
}

static void wait_until(struct visit *visit, uint64_t deadline_ns)
{
    struct timespec deadline = wf_timespec(deadline_ns);
    while (!visit->done && pthread_cond_timedwait(&visit->ended, &visit->lock, &deadline) == 0) {
    }
}

/* False if it has abandoned the visit, which is then the thread's. */
static bool await(struct visit *visit, bool *connected)
{
    pthread_mutex_lock(&visit->lock);
    wait_until(visit, visit->deadline_ns);
    *connected = visit->socket >= 0;
    if (!visit->done && *connected) { /* It should be out of the TLS library before an exit. */
        shutdown(visit->socket, SHUT_RDWR);
        wait_until(visit, wf_now_ns() + WIND_UP_NS);
    }
    bool done = visit->done;
    visit->abandoned = !done;
    pthread_mutex_unlock(&visit->lock);
    return done;
}

static struct visit *create(const struct wf_pg_request *request)
{
    struct visit *visit = calloc(1, sizeof *visit);
    if (!visit)
        return NULL;
    visit->request = *request;
    visit->deadline_ns = wf_now_ns() + (uint64_t)request->timeout_ms * WF_MS;
    visit->socket = -1;
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&visit->ended, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pthread_mutex_init(&visit->lock, NULL);
    return visit;
}

static enum wf_cause fail_late(const struct wf_pg_request *request, bool connected,
                               struct wf_error *err)
{
    return wf_fail(err, WF_SYSTEM, WF_THIS_RANK,
                   "check the server that WEFT_POSTGRES names, or raise WEFT_POSTGRES_TIMEOUT",
                   "PostgreSQL has not %s within %g s",
                   connected ? "answered the query for the settings" : "accepted a connection",
                   (double)request->timeout_ms / 1000);
}

enum wf_cause wf_pg_fetch(const struct wf_pg_request *request, PGresult **rows,
                          struct wf_error *err)
{
    pthread_t thread;
    bool connected;
    WF_TRY(wf_pg_check_string(request->server, err));
    struct visit *visit = create(request);
    if (!visit)
        return wf_fail_memory(err, "a request to PostgreSQL");
    if (wf_thread_start(&thread, "weft-postgres", run, visit, err) != WF_OK) {
        destroy(visit);
        return err->cause;
    }
    if (!await(visit, &connected)) {
        pthread_detach(thread);
        return fail_late(request, connected, err);
    }
    pthread_join(thread, NULL);
    *err = visit->error;
    if (err->cause == WF_OK) {
        *rows = visit->rows;
        visit->rows = NULL;
    } else if (wf_now_ns() >= visit->deadline_ns) {
        fail_late(request, connected, err); /* Its own error only follows from that. */
    }
    destroy(visit);
    return err->cause;
}
