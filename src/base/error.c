/* base/error.c: filling and printing errors. */
#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

enum wf_cause wf_fail(struct wf_error *err, enum wf_cause cause, int rank, const char *advice,
                      const char *format, ...)
{
    int saved_errno = errno;
    /* Built aside, since the arguments may point into *err. */
    struct wf_error filled = { .cause = cause, .rank = rank };
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(filled.what, sizeof filled.what, format, arguments);
    va_end(arguments);
    snprintf(filled.advice, sizeof filled.advice, "%s", advice ? advice : "");
    *err = filled;
    errno = saved_errno;
    return cause;
}

static const char *advice_for(int code)
{
    switch (code) {
    case EMFILE:
    case ENFILE:
        return "raise the limit on open files (`ulimit -n`)";
    case ENOMEM:
    case ENOSPC:
        return "free some memory, or raise the job's memory limit (`ulimit -v`)";
    case EFBIG:
        return "raise the limit on file size (`ulimit -f`), which covers shared memory";
    case EAGAIN:
        return "raise the limits on threads and memory (`ulimit -u`, `ulimit -v`)";
    default:
        return NULL;
    }
}

enum wf_cause wf_fail_errno(struct wf_error *err, const char *format, ...)
{
    int code = errno;
    char action[sizeof err->what];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(action, sizeof action, format, arguments);
    va_end(arguments);
    errno = code;
    return wf_fail(err, WF_SYSTEM, WF_THIS_RANK, advice_for(code), "%s: %m", action);
}

void wf_error_text(const struct wf_error *err, char text[WF_ERROR_TEXT_BYTES])
{
    snprintf(text, WF_ERROR_TEXT_BYTES, "%s%s%s", err->what, err->advice[0] ? "; " : "",
             err->advice);
}

void wf_error_sanitize(struct wf_error *err)
{
    if (err->cause <= WF_OK || err->cause > WF_INTERNAL)
        err->cause = WF_REMOTE;
    err->what[sizeof err->what - 1] = '\0';
    err->advice[sizeof err->advice - 1] = '\0';
}
