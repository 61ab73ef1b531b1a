/* base/error.h: the one error value. It is filled where the facts are known and passed up. */
#pragma once
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>

enum wf_cause {
    WF_OK,
    WF_ARGUMENT, /* a bad argument, config field or setting */
    WF_USAGE,    /* a call that is not allowed here, or ranks that disagree */
    WF_SYSTEM,   /* the operating system refused, or time ran out */
    WF_CUDA,     /* the driver refused */
    WF_REMOTE,   /* another rank failed or left */
    WF_INTERNAL, /* a bug of ours */
};

#define WF_THIS_RANK (-1)

/* Holds no pointer, so it can be sent to another process. */
struct wf_error {
    enum wf_cause cause;
    int rank; /* the rank at fault, or WF_THIS_RANK */
    char what[768];
    char advice[192];
};

#define WF_ERROR_TEXT_BYTES 1024

/* Fills *err and returns `cause`. `advice` may be NULL. The format takes %m, and errno is kept. */
enum wf_cause wf_fail(struct wf_error *err, enum wf_cause cause, int rank, const char *advice,
                      const char *format, ...) __attribute__((format(printf, 5, 6), cold));

/* The error for a system call that left errno set, with advice that fits errno. */
enum wf_cause wf_fail_errno(struct wf_error *err, const char *format, ...)
    __attribute__((format(printf, 2, 3), cold));

/* Whether that errno means a want of descriptors or memory, which may pass. */
static inline bool wf_is_shortage(int code)
{
    return code == EMFILE || code == ENFILE || code == ENOMEM || code == ENOBUFS;
}

/* The error for a failed malloc of `what`. */
static inline enum wf_cause wf_fail_memory(struct wf_error *err, const char *what)
{
    errno = ENOMEM;
    wf_fail_errno(err, "cannot allocate %s", what);
    return WF_SYSTEM;
}

/* Writes "what; advice". */
void wf_error_text(const struct wf_error *err, char text[WF_ERROR_TEXT_BYTES]);

/* Makes an error that came from another process safe to use. */
void wf_error_sanitize(struct wf_error *err);

/* Returns the cause if a call failed. Only for functions that hold nothing yet. */
#define WF_TRY(call)                     \
    do {                                 \
        enum wf_cause wf_tried = (call); \
        if (wf_tried != WF_OK)           \
            return wf_tried;             \
    } while (0)
