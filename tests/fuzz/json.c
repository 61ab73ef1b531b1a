/* fuzz/json.c: whatever the reader accepts, it accepts again once the writer has written it. */
#include "base/json_read.h"
#include "fuzz.h"

static void write_value(struct wf_json *json, const struct wf_json_value *value)
{
    if (value->type == WF_JSON_STRING) {
        wf_json_string(json, value->key, value->text);
    } else if (value->type == WF_JSON_INTEGER) {
        wf_json_integer(json, value->key, value->integer);
    } else if (value->type == WF_JSON_ARRAY || value->type == WF_JSON_OBJECT) {
        size_t count = 0;
        (value->type == WF_JSON_ARRAY ? wf_json_array : wf_json_object)(json, value->key);
        WF_JSON_EACH (member, value) {
            write_value(json, member);
            count++;
        }
        wf_json_end(json);
        assert(count == value->count);
    } else {
        wf_json_null(json, value->key);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    struct wf_json_document first, second;
    struct wf_error err;
    if (wf_json_read(&first, (const char *)data, bytes, &err) != WF_OK)
        return 0;
    char *text;
    struct wf_json json = { .file = open_memstream(&text, &bytes) };
    write_value(&json, first.values.items);
    fclose(json.file);
    enum wf_cause cause = wf_json_read(&second, text, bytes, &err);
    assert(cause == WF_OK && first.values.count == second.values.count);
    for (size_t i = 0; i < first.values.count; i++) {
        const struct wf_json_value *a = &first.values.items[i], *b = &second.values.items[i];
        assert(a->span == b->span && (!a->key || strcmp(a->key, b->key) == 0));
        assert(a->type != WF_JSON_STRING || strcmp(a->text, b->text) == 0);
        assert(a->type != WF_JSON_INTEGER || a->integer == b->integer);
    }
    free(text);
    wf_json_document_destroy(&first);
    wf_json_document_destroy(&second);
    return 0;
}
