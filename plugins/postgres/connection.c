/* postgres/connection.c: connecting, and libpq's messages. */
#include "connection.h"

#include <ctype.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/portable.h"

#define SOURCE_LINE "\nLOCATION:" /* of a verbose message */
#define FIRST_NAP_NS (20 * WF_MS)
#define LONGEST_NAP_NS (500 * WF_MS)

/* With a bare @ or / in a URI's password, its pieces would be taken for the host and the port. */
static bool has_stray_at_sign(const char *text)
{
    if (strncmp(text, "postgres://", 11) != 0 && strncmp(text, "postgresql://", 13) != 0)
        return false;
    const char *end_of_user = strpbrk(strstr(text, "://") + 3, "@/");
    return end_of_user && strchr(end_of_user + 1, '@');
}

enum wf_cause wf_pg_check_string(const char *text, struct wf_error *err)
{
    PQconninfoOption *options = PQconninfoParse(text, NULL);
    bool valid = options && !has_stray_at_sign(text);
    PQconninfoFree(options);
    return valid ? WF_OK
                 : wf_fail(err, WF_ARGUMENT, WF_THIS_RANK,
                           "write host=HOST dbname=NAME or postgresql://HOST/NAME, with %40 for @ "
                           "and %2F for / in a URI's values",
                           "WEFT_POSTGRES is not a valid connection string");
}

enum wf_cause wf_pg_fail(const PGconn *connection, const char *what, const char *words,
                         const char *advice, struct wf_error *err)
{
    const char *password = PQpass(connection);
    size_t hidden = password ? strlen(password) : 0, length = 0;
    char line[320];
    while (*words && length < sizeof line - sizeof "***") {
        if (hidden && strncmp(words, password, hidden) == 0) {
            length += (size_t)sprintf(line + length, "***");
            words += hidden;
        } else if (strncmp(words, SOURCE_LINE, strlen(SOURCE_LINE)) == 0) {
            words += 1 + strcspn(words + 1, "\n");
        } else if (!isspace((unsigned char)*words++)) {
            line[length++] = words[-1];
        } else if (*words && !isspace((unsigned char)*words)) {
            line[length++] = ' ';
        }
    }
    return wf_fail(err, WF_SYSTEM, WF_THIS_RANK, advice, "%s: %.*s", what, (int)length, line);
}

/* All ranks of a job come at once. These are the codes for "too many connections" and "starting".
 */
static bool is_passing(const PGconn *connection)
{
    const char *words = PQerrorMessage(connection);
    return strstr(words, " 53300: ") || strstr(words, " 57P03: ");
}

static void ignore_notice(void *context, const char *text)
{
    (void)context, (void)text;
}

bool wf_pg_await(const PGconn *connection, short events, uint64_t deadline_ns)
{
    for (uint64_t now_ns; (now_ns = wf_now_ns()) < deadline_ns;) {
        struct timespec left = wf_timespec(deadline_ns - now_ns);
        if (ppoll(&(struct pollfd){ PQsocket(connection), events, 0 }, 1, &left, NULL) > 0)
            return true;
    }
    return false;
}

/* libpq's connect_timeout, which it ignores when it does not block. */
static uint64_t patience_for_an_address_ns(PGconn *connection)
{
    long seconds = 0;
    PQconninfoOption *options = PQconninfo(connection);
    for (const PQconninfoOption *option = options; option && option->keyword; option++)
        if (option->val && strcmp(option->keyword, "connect_timeout") == 0)
            seconds = strtol(option->val, NULL, 10);
    PQconninfoFree(options);
    return (uint64_t)(seconds > 0 && seconds < INT32_MAX ? seconds : INT32_MAX) * WF_SECOND;
}

/* Until it has succeeded or failed, or the deadline. */
static void drive(PGconn *connection, uint64_t deadline_ns)
{
    uint64_t patience_ns = patience_for_an_address_ns(connection);
    PostgresPollingStatusType wish = PGRES_POLLING_WRITING;
    for (; wish != PGRES_POLLING_OK && PQstatus(connection) != CONNECTION_BAD;
         wish = PQconnectPoll(connection)) {
        bool dialling = PQstatus(connection) == CONNECTION_STARTED;
        uint64_t end_ns = dialling ? wf_min(wf_now_ns() + patience_ns, deadline_ns) : deadline_ns;
        if (wf_pg_await(connection, wish == PGRES_POLLING_READING ? POLLIN : POLLOUT, end_ns))
            continue;
        if (end_ns == deadline_ns)
            return;
        shutdown(PQsocket(connection), SHUT_RDWR); /* So libpq goes on to the next address. */
    }
}

enum wf_cause wf_pg_connect(const char *text, uint64_t deadline_ns, PGconn **out,
                            struct wf_error *err)
{
    const char *keys[] = { "fallback_application_name", "dbname", NULL };
    const char *values[] = { "weft", text, NULL };
    for (uint64_t nap_ns = FIRST_NAP_NS;; nap_ns = wf_min(2 * nap_ns, LONGEST_NAP_NS)) {
        PGconn *connection = *out = PQconnectStartParams(keys, values, true);
        if (!connection)
            return wf_fail_memory(err, "a connection to PostgreSQL");
        PQsetNoticeProcessor(connection, ignore_notice, NULL);
        PQsetErrorVerbosity(connection, PQERRORS_VERBOSE); /* for the error's code */
        drive(connection, deadline_ns);
        if (PQstatus(connection) == CONNECTION_OK)
            return WF_OK;
        if (!is_passing(connection) || wf_now_ns() + 2 * nap_ns >= deadline_ns)
            return wf_pg_fail(connection, "cannot connect to PostgreSQL",
                              PQerrorMessage(connection), "check the server and WEFT_POSTGRES",
                              err);
        PQfinish(connection);
        /* The clock's last digits keep the ranks from coming back together. */
        struct timespec nap = wf_timespec(nap_ns / 2 + wf_now_ns() * 997 % nap_ns);
        nanosleep(&nap, NULL);
    }
}
