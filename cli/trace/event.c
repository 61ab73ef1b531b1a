/* trace/event.c: the fixed start of a line is read by hand, so that its time keeps every digit. */
#include "trace/event.h"

#include <string.h>

#include "base/clock.h"
#include "base/json_read.h"
#include "observe/trace_format.h"

#define MOST_TRACKS 1000000
#define MOST_US ((uint64_t)1 << 52)

/* Takes `before` and then a number below `limit`. */
static bool take(const char **at, const char *before, uint64_t limit, uint64_t *value)
{
    if (strncmp(*at, before, strlen(before)) != 0)
        return false;
    const char *digits = *at + strlen(before);
    for (*at = digits, *value = 0; **at >= '0' && **at <= '9' && *value < limit; ++*at)
        *value = *value * 10 + (uint64_t)(**at - '0');
    return *at > digits && *value < limit;
}

static bool read_place(struct wf_trace_event *out, const char *at)
{
    uint64_t pid, track, us, ns;
    if (!take(&at, "{\"pid\":", INT32_MAX, &pid) || !take(&at, ",\"tid\":", MOST_TRACKS, &track) ||
        !take(&at, ",\"ts\":", MOST_US, &us))
        return false;
    const char *point = at;
    if (!take(&at, ".", WF_US, &ns) || at != point + 4 || *at != ',')
        return false;
    *out =
        (struct wf_trace_event){ (int)track, us * WF_US + ns, at + 1, .role = WF_TRACE_IS_OTHER };
    return true;
}

static int64_t integer_of(const struct wf_json_value *object, const char *key)
{
    const struct wf_json_value *value = wf_json_typed(object, key, WF_JSON_INTEGER);
    return value ? value->integer : 0;
}

static void read_role(struct wf_trace_event *out, const struct wf_json_value *event)
{
    const struct wf_json_value *arguments = wf_json_member(event, "args");
    const struct wf_json_value *us = wf_json_typed(event, "dur", WF_JSON_NUMBER);
    if (!strcmp(wf_json_text(event, "name"), WF_TRACE_HEAD)) {
        out->role = WF_TRACE_IS_HEAD;
        out->head.version = integer_of(arguments, "version");
        out->head.rank = integer_of(arguments, "rank");
        out->head.wall_ns = integer_of(arguments, "wall_ns");
        snprintf(out->head.clock, sizeof out->head.clock, "%s", wf_json_text(arguments, "clock"));
    } else if (!strcmp(wf_json_text(event, "ph"), "M")) {
        out->role = WF_TRACE_IS_NAME;
    } else if (!strcmp(wf_json_text(event, "cat"), "collective") && us && us->number >= 0 &&
               us->number < (double)MOST_US && !wf_json_member(arguments, "failed")) {
        out->role = WF_TRACE_IS_MEETING;
        out->meeting.comm = strtoull(wf_json_text(arguments, "comm"), NULL, 16);
        out->meeting.number = (uint64_t)integer_of(arguments, "number");
        out->meeting.end_ns = out->ns + (uint64_t)(us->number * WF_US) + 1;
    }
}

bool wf_trace_event_read(struct wf_trace_event *out, const char *line, size_t bytes)
{
    struct wf_json_document document;
    struct wf_error ignored;
    if (bytes < 2 || (line[0] != '[' && line[0] != ',') || line[bytes - 1] != '\n' ||
        !read_place(out, line + 1) ||
        wf_json_read(&document, line + 1, bytes - 1, &ignored) != WF_OK)
        return false;
    read_role(out, document.values.items);
    wf_json_document_destroy(&document);
    return true;
}
