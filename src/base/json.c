/* base/json.c: writing JSON. */
#include "base/json.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

int wf_utf8_bytes(const unsigned char *text)
{
    static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
    if (text[0] < 0xc0 || text[0] >= 0xf8)
        return 0;
    int bytes = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
    uint32_t code = text[0] & (0x7fu >> bytes);
    for (int i = 1; i < bytes; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3fu);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < least[bytes] || code > 0x10ffff || surrogate ? 0 : bytes;
}

void wf_json_quote(FILE *file, const char *text)
{
    fputc('"', file);
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        int bytes = *at < 0x80 ? 1 : wf_utf8_bytes(at);
        if (bytes == 0)
            fputs("\\ufffd", file);
        else if (*at == '"' || *at == '\\')
            fprintf(file, "\\%c", *at);
        else if (*at < ' ' || *at == 0x7f)
            fprintf(file, "\\u%04x", *at);
        else
            fwrite(at, 1, (size_t)bytes, file);
        at += bytes ? bytes : 1;
    }
    fputc('"', file);
}

static void start_line(struct wf_json *json)
{
    fprintf(json->file, "\n%*s", 2 * json->depth, "");
}

static void start_value(struct wf_json *json, const char *key)
{
    assert((key != NULL) == (json->depth > 0 && json->closers[json->depth - 1] == '}'));
    if (json->depth == 0)
        return;
    if (json->has_members)
        fputc(',', json->file);
    json->has_members = true;
    start_line(json);
    if (key) {
        wf_json_quote(json->file, key);
        fputs(": ", json->file);
    }
}

static void open_container(struct wf_json *json, const char *key, const char brackets[2])
{
    assert(json->depth < WF_JSON_DEPTH);
    start_value(json, key);
    fputc(brackets[0], json->file);
    json->closers[json->depth++] = brackets[1];
    json->has_members = false;
}

void wf_json_object(struct wf_json *json, const char *key)
{
    open_container(json, key, "{}");
}

void wf_json_array(struct wf_json *json, const char *key)
{
    open_container(json, key, "[]");
}

void wf_json_end(struct wf_json *json)
{
    assert(json->depth > 0);
    json->depth--;
    if (json->has_members)
        start_line(json);
    fputc(json->closers[json->depth], json->file);
    json->has_members = true;
    if (json->depth == 0)
        fputc('\n', json->file);
}

void wf_json_string(struct wf_json *json, const char *key, const char *text)
{
    start_value(json, key);
    if (text)
        wf_json_quote(json->file, text);
    else
        fputs("null", json->file);
}

void wf_json_number(struct wf_json *json, const char *key, double value)
{
    static const char plain[] = "0123456789+-e";
    char text[48] = "null";
    size_t head = strlen(text);
    if (isfinite(value)) {
        snprintf(text, sizeof text, "%.9g", value);
        head = strspn(text, plain);
    }
    start_value(json, key);
    fwrite(text, 1, head, json->file);
    if (text[head]) /* The locale's decimal point, which may be a comma or several bytes. */
        fprintf(json->file, ".%s", text + head + strcspn(text + head, plain));
}

void wf_json_integer(struct wf_json *json, const char *key, int64_t value)
{
    start_value(json, key);
    fprintf(json->file, "%" PRId64, value);
}

void wf_json_id(struct wf_json *json, const char *key, uint64_t id)
{
    start_value(json, key);
    fprintf(json->file, "\"%016" PRIx64 "\"", id);
}

void wf_json_bool(struct wf_json *json, const char *key, bool value)
{
    start_value(json, key);
    fputs(value ? "true" : "false", json->file);
}

void wf_json_null(struct wf_json *json, const char *key)
{
    wf_json_string(json, key, NULL);
}
