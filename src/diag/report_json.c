/* diag/report_json.c: one table for each part of a report drives both writing and reading. */
#include "diag/report_json.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/types.h"

#define UNKNOWN_WORD 0xff
#define MAX_TIME_MS ((int64_t)1 << 48)

enum shape {
    NUMBER, /* signed if `low` is negative */
    TRUTH,
    TEXT,
    ID,   /* 64 bits as 16 hexadecimal digits */
    WORD, /* `name` gives the word for each value up to `high` */
    PART, /* an object, which is left out while its first field is 0 */
};

struct field {
    const char *key;
    size_t offset, bytes;
    enum shape shape;
    bool optional; /* 0 if absent. Every field that is added to a version must be so. */
    int64_t low, high;
    const char *(*name)(unsigned value);
    const struct field *fields; /* ended by a NULL key */
};

#define NAMES(function, ...)                                        \
    const char *function(unsigned value)                            \
    {                                                               \
        static const char *const words[] = { __VA_ARGS__ };         \
        return value < WF_LENGTH(words) ? words[value] : "unknown"; \
    }

/* clang-format off */
NAMES(wf_rank_state_name, "joining", "connecting", "ready", "finalized", "revoked", "failed", "closed")
static NAMES(peer_state_name, "present", "stopped", "gone")
static NAMES(cause_name, "none", "argument", "usage", "system", "cuda", "remote", "internal")

#define AT(type, member) offsetof(struct type, member), sizeof((struct type *)0)->member
#define COUNT .shape = NUMBER, .high = INT64_MAX
#define RANK(first) .shape = NUMBER, .low = (first), .high = WF_MAX_RANKS - 1
#define WORDS(function, last) .shape = WORD, .name = (function), .high = (last)

static const struct field error_fields[] = {
    { "cause", AT(wf_error, cause), WORDS(cause_name, WF_INTERNAL) },
    { "rank", AT(wf_error, rank), .shape = NUMBER, .low = INT32_MIN, .high = INT32_MAX },
    { "what", AT(wf_error, what), .shape = TEXT },
    { "advice", AT(wf_error, advice), .shape = TEXT },
    { 0 },
};

static const struct field wait_fields[] = {
    { "age_ns", AT(wf_report_wait, age_ns), COUNT },
    { "call", AT(wf_report_wait, call), .shape = TEXT },
    { "number", AT(wf_report_wait, number), COUNT },
    { "for_any", AT(wf_report_wait, for_any), .shape = TRUTH, .optional = true },
    { 0 },
};

static const struct field peer_fields[] = {
    { "rank", AT(wf_report_peer, rank), RANK(0) },
    { "host", AT(wf_report_peer, host), .shape = TEXT },
    { "pid", AT(wf_report_peer, pid), .shape = NUMBER, .low = -1, .high = INT32_MAX },
    { "state", AT(wf_report_peer, state), WORDS(peer_state_name, WF_PEER_GONE) },
    { "order", AT(wf_report_peer, order), .shape = NUMBER, .high = INT32_MAX },
    { "why", AT(wf_report_peer, why), .shape = PART, .fields = error_fields },
    { "wait", AT(wf_report_peer, wait), .shape = PART, .fields = wait_fields },
    { "waits", AT(wf_report_peer, waits), COUNT },
    { "remote", AT(wf_report_peer, remote), .shape = NUMBER, .high = WF_REMOTE_SILENT, .optional = true },
    { 0 },
};

static const struct field call_fields[] = {
    { "call", AT(wf_report_call, signature.kind), WORDS(wf_kind_name, WF_KIND_COUNT - 1) },
    { "number", AT(wf_report_call, number), COUNT },
    { "count", AT(wf_report_call, signature.count), COUNT },
    { "type", AT(wf_report_call, signature.type), WORDS(wf_type_name, WF_TYPE_COUNT - 1) },
    { "operator", AT(wf_report_call, signature.op), WORDS(wf_operator_name, WF_OPERATOR_COUNT - 1) },
    { "root", AT(wf_report_call, signature.root), .shape = NUMBER, .high = UINT32_MAX },
    { "captured", AT(wf_report_call, captured), .shape = TRUTH },
    { 0 },
};

static const struct field report_fields[] = {
    { "communicator", AT(wf_report, comm), .shape = ID },
    { "name", AT(wf_report, name), .shape = TEXT },
    { "rank", AT(wf_report, rank), RANK(WF_UNKNOWN) },
    { "size", AT(wf_report, ranks), .shape = NUMBER, .low = WF_UNKNOWN, .high = WF_MAX_RANKS },
    { "host", AT(wf_report, host), .shape = TEXT },
    { "pid", AT(wf_report, pid), .shape = NUMBER, .high = INT32_MAX },
    { "device", AT(wf_report, device), .shape = NUMBER, .low = WF_UNKNOWN, .high = INT32_MAX },
    { "driver_version", AT(wf_report, driver_version), .shape = NUMBER, .high = INT32_MAX },
    { "actor", AT(wf_report, actor), .shape = ID },
    { "state", AT(wf_report, state), WORDS(wf_rank_state_name, WF_RANK_CLOSED) },
    { "error", AT(wf_report, error), .shape = PART, .fields = error_fields },
    { "error_ns", AT(wf_report, error_ns), COUNT },
    { "step", AT(wf_report, step), .shape = TEXT },
    { "driver_call", AT(wf_report, driver_call), .shape = TEXT },
    { "driver_call_ns", AT(wf_report, driver_call_ns), COUNT },
    { "launched", AT(wf_report, launched), COUNT, .low = WF_UNKNOWN },
    { "completed", AT(wf_report, completed), COUNT, .low = WF_UNKNOWN },
    { "graphs", AT(wf_report, graphs), .shape = TRUTH },
    { "idle_ns", AT(wf_report, idle_ns), COUNT },
    { 0 },
};
/* clang-format on */

int64_t wf_reports_time_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / (long)WF_MS;
}

static int64_t load(const struct field *field, const void *at)
{
    if (field->bytes == sizeof(uint8_t))
        return *(const uint8_t *)at;
    if (field->bytes == sizeof(uint32_t))
        return field->low < 0 ? *(const int32_t *)at : (int64_t)(*(const uint32_t *)at);
    return *(const int64_t *)at;
}

static void store(const struct field *field, void *at, int64_t value)
{
    if (field->bytes == sizeof(uint8_t))
        *(uint8_t *)at = (uint8_t)value;
    else if (field->bytes == sizeof(uint32_t))
        *(uint32_t *)at = (uint32_t)value;
    else
        *(int64_t *)at = value;
}

static void write_object(struct wf_json *json, const char *key, const struct field *fields,
                         const void *object);

static void write_fields(struct wf_json *json, const struct field *field, const void *object)
{
    for (; field->key; field++) {
        const char *at = (const char *)object + field->offset;
        switch (field->shape) {
        case NUMBER: /* What does not fit is an unsigned value with its top bit set. */
            wf_json_integer(json, field->key,
                            load(field, at) < field->low ? field->high : load(field, at));
            break;
        case TRUTH:
            wf_json_bool(json, field->key, load(field, at));
            break;
        case TEXT:
            wf_json_string(json, field->key, at);
            break;
        case ID:
            wf_json_id(json, field->key, (uint64_t)load(field, at));
            break;
        case WORD:
            wf_json_string(json, field->key, field->name((unsigned)load(field, at)));
            break;
        case PART:
            if (load(field->fields, at + field->fields->offset))
                write_object(json, field->key, field->fields, at);
            break;
        }
    }
}

static void write_object(struct wf_json *json, const char *key, const struct field *fields,
                         const void *object)
{
    wf_json_object(json, key);
    write_fields(json, fields, object);
    wf_json_end(json);
}

void wf_report_write(struct wf_json *json, const char *key, const struct wf_report *report)
{
    wf_json_object(json, key);
    write_fields(json, report_fields, report);
    wf_json_object(json, "counts");
    for (unsigned kind = 0; kind < WF_KIND_COUNT; kind++)
        if (report->counts[kind])
            wf_json_integer(json, wf_kind_name(kind), (int64_t)report->counts[kind]);
    wf_json_end(json);
    wf_json_array(json, "recent");
    for (int i = 0; i < report->recent_count; i++)
        write_object(json, NULL, call_fields, &report->recent[i]);
    wf_json_end(json);
    wf_json_array(json, "peers");
    for (size_t i = 0; i < report->peers.count; i++)
        write_object(json, NULL, peer_fields, &report->peers.items[i]);
    wf_json_end(json);
    wf_json_end(json);
}

bool wf_reports_encode(const struct wf_reports *reports, int64_t time_ms, char **text,
                       size_t *bytes)
{
    *text = NULL;
    struct wf_json json = { .file = open_memstream(text, bytes) };
    if (!json.file)
        return false;
    wf_json_object(&json, NULL);
    wf_json_string(&json, "format", WF_REPORTS_FORMAT);
    wf_json_integer(&json, "version", WF_REPORTS_VERSION);
    wf_json_integer(&json, "time_ms", time_ms);
    wf_json_array(&json, "reports");
    for (size_t i = 0; i < reports->ranks.count; i++)
        wf_report_write(&json, NULL, &reports->ranks.items[i]);
    wf_json_end(&json);
    wf_json_end(&json);
    bool whole = !ferror(json.file);
    return fclose(json.file) == 0 && whole && *text;
}

static enum wf_cause refuse(const char *key, struct wf_error *err)
{
    wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL, "\"%s\" is missing or not valid", key);
    return WF_ARGUMENT;
}

/* A replaced byte has become three, so a text that once fitted may not any more. */
static void copy_text(char *to, size_t bytes, const char *text)
{
    size_t length = strnlen(text, bytes - 1);
    while (length > 0 && (text[length] & 0xc0) == 0x80)
        length--;
    memcpy(to, text, length);
    to[length] = '\0';
}

/* A later release may have more calls, types and operators, but states drive the analysis. */
static bool read_word(const struct field *field, const char *text, void *at)
{
    int64_t value = 0;
    while (value <= field->high && strcmp(text, field->name((unsigned)value)) != 0)
        value++;
    store(field, at, value <= field->high ? value : UNKNOWN_WORD);
    return value <= field->high || field->bytes == sizeof(uint8_t);
}

static bool read_plain(const struct field *field, const struct wf_json_value *value, void *at)
{
    if (field->shape == NUMBER) {
        if (value->type != WF_JSON_INTEGER)
            return false;
        store(field, at, value->integer);
        return value->integer >= field->low && value->integer <= field->high;
    }
    if (field->shape == TRUTH) {
        store(field, at, value->type == WF_JSON_BOOL && value->truth);
        return value->type == WF_JSON_BOOL;
    }
    if (value->type != WF_JSON_STRING)
        return false;
    if (field->shape == WORD)
        return read_word(field, value->text, at);
    if (field->shape == TEXT) {
        copy_text(at, field->bytes, value->text);
        return true;
    }
    store(field, at, (int64_t)strtoull(value->text, NULL, 16));
    return strspn(value->text, "0123456789abcdef") == 16 && !value->text[16];
}

static enum wf_cause read_fields(const struct wf_json_value *from, const struct field *field,
                                 void *object, struct wf_error *err)
{
    for (; field->key; field++) {
        const struct wf_json_value *value = wf_json_member(from, field->key);
        char *at = (char *)object + field->offset;
        if (field->shape == PART && value)
            WF_TRY(read_fields(value, field->fields, at, err));
        else if (value ? !read_plain(field, value, at) : field->shape != PART && !field->optional)
            return refuse(field->key, err);
    }
    return WF_OK;
}

static enum wf_cause read_calls(const struct wf_json_value *from, struct wf_report *report,
                                struct wf_error *err)
{
    const struct wf_json_value *counts = wf_json_typed(from, "counts", WF_JSON_OBJECT);
    const struct wf_json_value *recent = wf_json_typed(from, "recent", WF_JSON_ARRAY);
    if (!counts || !recent)
        return refuse(counts ? "recent" : "counts", err);
    for (unsigned kind = 0; kind < WF_KIND_COUNT; kind++) {
        const struct wf_json_value *count = wf_json_member(counts, wf_kind_name(kind));
        if (count && (count->type != WF_JSON_INTEGER || count->integer < 0))
            return refuse("counts", err);
        report->counts[kind] = count ? (uint64_t)count->integer : 0;
    }
    size_t left = recent->count;
    WF_JSON_EACH (call, recent)
        if (left-- <= WF_RECENT_CALLS)
            WF_TRY(read_fields(call, call_fields, &report->recent[report->recent_count++], err));
    return WF_OK;
}

static void bound_blame(struct wf_error *error, int ranks)
{
    if (error->rank < 0 || error->rank >= ranks)
        error->rank = WF_UNKNOWN;
}

static enum wf_cause read_report(const struct wf_json_value *from, struct wf_report *report,
                                 struct wf_error *err)
{
    const struct wf_json_value *peers = wf_json_typed(from, "peers", WF_JSON_ARRAY);
    WF_TRY(read_fields(from, report_fields, report, err));
    WF_TRY(read_calls(from, report, err));
    if (!peers || report->rank >= report->ranks + (report->ranks < 0))
        return refuse(peers ? "rank" : "peers", err);
    bound_blame(&report->error, report->ranks);
    int previous = -1;
    WF_JSON_EACH (member, peers) {
        struct wf_report_peer peer = { 0 };
        WF_TRY(read_fields(member, peer_fields, &peer, err));
        if (peer.rank <= previous || peer.rank >= report->ranks)
            return refuse("peers", err);
        if (!WF_ARRAY_RESERVE(report->peers, 1))
            return wf_fail_memory(err, "a report");
        bound_blame(&peer.why, report->ranks);
        report->peers.items[report->peers.count++] = peer;
        previous = peer.rank;
    }
    return WF_OK;
}

static enum wf_cause read_head(const struct wf_json_value *top, int64_t *time_ms,
                               struct wf_error *err)
{
    const struct wf_json_value *format = wf_json_typed(top, "format", WF_JSON_STRING);
    const struct wf_json_value *version = wf_json_typed(top, "version", WF_JSON_INTEGER);
    const struct wf_json_value *time = wf_json_typed(top, "time_ms", WF_JSON_INTEGER);
    if (!format || strcmp(format->text, WF_REPORTS_FORMAT) != 0 || !version)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL, "it holds no reports of Weft");
    if (version->integer != WF_REPORTS_VERSION)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, "use the weft command of the job's release",
                       "it has format version %" PRId64 ", and this release reads %d",
                       version->integer, WF_REPORTS_VERSION);
    if (!time || time->integer < 0 || time->integer > MAX_TIME_MS)
        return refuse("time_ms", err);
    *time_ms = time->integer;
    return WF_OK;
}

enum wf_cause wf_reports_decode(const struct wf_json_document *document, struct wf_reports *out,
                                int64_t *time_ms, struct wf_error *err)
{
    const struct wf_json_value *top = document->values.items;
    const struct wf_json_value *list = wf_json_typed(top, "reports", WF_JSON_ARRAY);
    *out = (struct wf_reports){ 0 };
    WF_TRY(read_head(top, time_ms, err));
    if (!list)
        return refuse("reports", err);
    WF_JSON_EACH (member, list) {
        enum wf_cause cause =
            WF_ARRAY_RESERVE(out->ranks, 1) ? WF_OK : wf_fail_memory(err, "a report");
        if (cause == WF_OK) {
            struct wf_report *report = &out->ranks.items[out->ranks.count++];
            *report = (struct wf_report){ 0 };
            cause = read_report(member, report, err);
        }
        if (cause != WF_OK) {
            wf_reports_destroy(out);
            return cause;
        }
    }
    return WF_OK;
}
