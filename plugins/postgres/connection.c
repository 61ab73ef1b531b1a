/* postgres/connection.c: connecting, and libpq's messages. */
#include "connection.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/portable.h"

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

enum wf_cause wf_pg_connect(const char *text, uint64_t deadline_ns, PGconn **out,
                            struct wf_error *err)
{
    char seconds[24];
    uint64_t left_ns = deadline_ns - wf_min(wf_now_ns(), deadline_ns);
    snprintf(seconds, sizeof seconds, "%" PRIu64, left_ns / WF_SECOND + 2);
    /* What `text` says overrides what comes before it. */
    const char *keys[] = { "connect_timeout", "fallback_application_name", "dbname", NULL };
    const char *values[] = { seconds, "weft", text, NULL };
    PGconn *connection = *out = PQconnectdbParams(keys, values, true);
    if (!connection)
        return wf_fail_memory(err, "a connection to PostgreSQL");
    PQsetNoticeProcessor(connection, ignore_notice, NULL);
    if (PQstatus(connection) == CONNECTION_OK)
        return WF_OK;
    wf_pg_fail(connection, "cannot connect to PostgreSQL", PQerrorMessage(connection),
               "check the server and WEFT_POSTGRES", err);
    /* Only a verbose message has the error's code, and only a second attempt can ask for one. */
    PQsetErrorVerbosity(connection, PQERRORS_VERBOSE);
    for (uint64_t nap_ns = FIRST_NAP_NS;; nap_ns = wf_min(2 * nap_ns, LONGEST_NAP_NS)) {
        PQreset(connection);
        if (PQstatus(connection) == CONNECTION_OK)
            break;
        /* The clock's last digits keep the ranks from coming back together. */
        struct timespec nap = wf_timespec(nap_ns / 2 + wf_now_ns() * 997 % nap_ns);
        if (!is_passing(connection) || wf_now_ns() + 2 * nap_ns >= deadline_ns)
            return WF_SYSTEM;
        nanosleep(&nap, NULL);
    }
    PQsetErrorVerbosity(connection, PQERRORS_DEFAULT);
    return WF_OK;
}
