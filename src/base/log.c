/* base/log.c: messages on stderr, and the process's latest error. */
#include "base/log.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/lock.h"

/* Callers hold locks that an abort needs, so a stderr that nobody reads must not hold them up. */
#define PATIENCE_MS 250

static atomic_int current_level;
static char latest_error[WF_ERROR_TEXT_BYTES];
WF_DEFINE_LOCK(latest_lock)

void wf_log_set_level(int level)
{
    atomic_store_explicit(&current_level, level, memory_order_relaxed);
}

void wf_host_name(char name[WF_HOST_BYTES])
{
    char full[256] = "unknown";
    gethostname(full, sizeof full - 1);
    snprintf(name, WF_HOST_BYTES, "%.*s", (int)strcspn(full, "."), full);
}

static bool has_room(void)
{
    uint64_t deadline_ns = wf_now_ns() + PATIENCE_MS * WF_MS;
    int ready;
    do
        ready = poll(&(struct pollfd){ STDERR_FILENO, POLLOUT, 0 }, 1, PATIENCE_MS);
    while (ready < 0 && errno == EINTR && wf_now_ns() < deadline_ns);
    return ready > 0 || (ready < 0 && errno != EINTR); /* If poll cannot tell, try anyway. */
}

static void write_line(const char *text)
{
    char line[2048];
    size_t length = 0;
    for (; *text && length < sizeof line - 6; text++) {
        unsigned char c = (unsigned char)*text;
        if (c < ' ' || c == 0x7f)
            length += (size_t)snprintf(line + length, 5, "\\x%02x", c);
        else
            line[length++] = *text;
    }
    line[length++] = '\n';
    if (!has_room())
        return;
    while (write(STDERR_FILENO, line, length) < 0 && errno == EINTR) {
    }
}

void wf_log(enum wf_log_level level, int rank, const char *format, ...)
{
    if ((int)level > atomic_load_explicit(&current_level, memory_order_relaxed))
        return;
    char host[WF_HOST_BYTES], text[WF_ERROR_TEXT_BYTES + 128];
    wf_host_name(host);
    int length = rank < 0 ? snprintf(text, sizeof text, "weft: %s: ", host)
                          : snprintf(text, sizeof text, "weft: %s rank %d: ", host, rank);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + length, sizeof text - (size_t)length, format, arguments);
    va_end(arguments);
    write_line(text);
}

void wf_log_remember(const struct wf_error *err)
{
    pthread_mutex_lock(&latest_lock);
    wf_error_text(err, latest_error);
    pthread_mutex_unlock(&latest_lock);
}

void wf_log_error(enum wf_log_level level, int rank, const struct wf_error *err)
{
    char text[WF_ERROR_TEXT_BYTES];
    wf_error_text(err, text);
    wf_log_remember(err);
    wf_log(level, rank, "%s", text);
}

const char *wf_log_latest_error(void)
{
    static _Thread_local char copy[WF_ERROR_TEXT_BYTES];
    pthread_mutex_lock(&latest_lock);
    memcpy(copy, latest_error, sizeof copy);
    pthread_mutex_unlock(&latest_lock);
    return copy;
}
