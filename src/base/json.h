/* base/json.h: a streaming JSON writer. Any bytes and any number give valid output. */
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define WF_JSON_DEPTH 16

/* Start from { .file = ... }. One thread at a time. Write errors stay in the file's ferror. */
struct wf_json {
    FILE *file;
    int depth;
    bool has_members; /* of the innermost open object or array */
    char closers[WF_JSON_DEPTH];
};

/* `key` names a member of an object. It is NULL in an array and at the top. */
void wf_json_object(struct wf_json *json, const char *key);
void wf_json_array(struct wf_json *json, const char *key);

/* Closes the innermost object or array. Closing the outermost ends the line. */
void wf_json_end(struct wf_json *json);

/* NULL gives null. A byte that is not part of valid UTF-8 becomes U+FFFD. */
void wf_json_string(struct wf_json *json, const char *key, const char *text);

/* Nine significant digits, in any locale. NaN and the infinities give null. */
void wf_json_number(struct wf_json *json, const char *key, double value);

/* As a string of 16 hexadecimal digits, since many readers round large numbers. */
void wf_json_id(struct wf_json *json, const char *key, uint64_t id);

void wf_json_integer(struct wf_json *json, const char *key, int64_t value);
void wf_json_bool(struct wf_json *json, const char *key, bool value);
void wf_json_null(struct wf_json *json, const char *key);

/* The same string by itself, for JSON that is laid out by hand. */
void wf_json_quote(FILE *file, const char *text);

/* The length of the well-formed multi-byte character at `text`, which ends in a NUL, or 0. */
int wf_utf8_bytes(const unsigned char *text);
