/* base/log.c: the log, and the process's latest error. */
#include "base/log.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/lock.h"
#include "base/log_file.h"
#include "base/portable.h"

/* Callers hold locks that an abort needs, so a stderr that nobody reads must not hold them up. */
#define PATIENCE_MS 250

static atomic_int current_level;
static atomic_ulong current_topics = ~0UL;

static _Thread_local bool on_hold;
static struct message {
    enum wf_log_level level;
    unsigned long topics;
    int rank;
    char text[WF_ERROR_TEXT_BYTES];
} held[16];
static size_t held_count;
WF_DEFINE_LOCK(held_lock)

static char latest_error[WF_ERROR_TEXT_BYTES];
WF_DEFINE_LOCK(latest_lock)

void wf_log_set_level(int level)
{
    atomic_store_explicit(&current_level, level, memory_order_relaxed);
}

bool wf_log_is_at(int level)
{
    return level <= atomic_load_explicit(&current_level, memory_order_relaxed);
}

/* 0 for a word that is none. */
static unsigned long topics_named(const char *word, size_t length)
{
#define NAME(name) #name,
    static const char *const names[] = { WF_LOG_TOPICS(NAME) };
    for (size_t i = 0; i < WF_LENGTH(names); i++)
        if (strlen(names[i]) == length && strncasecmp(word, names[i], length) == 0)
            return 1UL << i;
    return length == strlen("ALL") && strncasecmp(word, "ALL", length) == 0 ? ~0UL : 0;
}

enum wf_cause wf_log_set_topics(const char *list, struct wf_error *err)
{
#define SPACED_NAME(name) " " #name
    enum wf_cause cause = WF_OK;
    unsigned long topics = 0;
    list += strspn(list, " ");
    bool inverted = *list == '^';
    for (list += inverted; *(list += strspn(list, ", "));) {
        size_t length = strcspn(list, ", ");
        unsigned long named = topics_named(list, length);
        if (!named)
            cause = wf_fail(err, WF_ARGUMENT, WF_THIS_RANK,
                            "the topics are ALL" WF_LOG_TOPICS(SPACED_NAME),
                            "ignoring \"%.*s\" in NCCL_DEBUG_SUBSYS", (int)length, list);
        topics |= named;
        list += length;
    }
    atomic_store_explicit(&current_topics, inverted ? ~topics : topics, memory_order_relaxed);
    return cause;
}

static bool is_wanted(enum wf_log_level level, unsigned long topics)
{
    return wf_log_is_at((int)level) &&
           (level < WF_LOG_INFO ||
            (topics & atomic_load_explicit(&current_topics, memory_order_relaxed)));
}

bool wf_log_wants(unsigned long topics)
{
    return is_wanted(WF_LOG_INFO, topics);
}

void wf_host_name(char name[WF_HOST_BYTES])
{
    char full[256] = "unknown";
    gethostname(full, sizeof full - 1);
    snprintf(name, WF_HOST_BYTES, "%.*s", (int)strcspn(full, "."), full);
}

static bool has_room(int fd)
{
    uint64_t deadline_ns = wf_now_ns() + PATIENCE_MS * WF_MS;
    int ready;
    do
        ready = poll(&(struct pollfd){ fd, POLLOUT, 0 }, 1, PATIENCE_MS);
    while (ready < 0 && errno == EINTR && wf_now_ns() < deadline_ns);
    return ready > 0 || (ready < 0 && errno != EINTR); /* If poll cannot tell, try anyway. */
}

static void write_line(int fd, const char *text)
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
    if (!has_room(fd))
        return;
    while (write(fd, line, length) < 0 && errno == EINTR) {
    }
}

/* People search logs for these. */
static const char *tag_of(enum wf_log_level level)
{
    if (level == WF_LOG_VERSION || !wf_log_is_at(WF_LOG_WARN))
        return "";
    return level <= WF_LOG_WARN    ? "NCCL WARN "
           : level == WF_LOG_TRACE ? "NCCL TRACE "
                                   : "NCCL INFO ";
}

static void write_message(const struct message *message)
{
    char host[WF_HOST_BYTES], rank[24] = "", text[WF_ERROR_TEXT_BYTES + 128];
    wf_host_name(host);
    if (message->rank >= 0)
        snprintf(rank, sizeof rank, " rank %d", message->rank);
    snprintf(text, sizeof text, "weft: %s%s: %s%s", host, rank, tag_of(message->level),
             message->text);
    int fd = wf_log_file();
    if (message->level == WF_LOG_ALWAYS && fd != STDERR_FILENO)
        write_line(STDERR_FILENO, text);
    write_line(fd, text);
}

__attribute__((format(printf, 4, 0))) static void
take(enum wf_log_level level, unsigned long topics, int rank, const char *format, va_list arguments)
{
    if (!on_hold && !is_wanted(level, topics))
        return;
    struct message message = { level, topics, rank, "" };
    vsnprintf(message.text, sizeof message.text, format, arguments);
    if (!on_hold) {
        write_message(&message);
        return;
    }
    pthread_mutex_lock(&held_lock);
    if (held_count < WF_LENGTH(held))
        held[held_count++] = message;
    pthread_mutex_unlock(&held_lock);
}

void wf_log(enum wf_log_level level, int rank, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    take(level, WF_LOG_TOPIC(INIT), rank, format, arguments);
    va_end(arguments);
}

void wf_log_about(enum wf_log_level level, unsigned long topics, int rank, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    take(level, topics, rank, format, arguments);
    va_end(arguments);
}

void wf_log_hold(bool on)
{
    on_hold = on;
}

static void end_held(bool written)
{
    pthread_mutex_lock(&held_lock);
    for (size_t i = 0; written && i < held_count; i++)
        if (is_wanted(held[i].level, held[i].topics))
            write_message(&held[i]);
    held_count = 0;
    pthread_mutex_unlock(&held_lock);
}

void wf_log_write_held(void)
{
    end_held(true);
}

void wf_log_drop_held(void)
{
    end_held(false);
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
