/* base/json_read.h: a strict JSON reader (RFC 8259) for input that cannot be trusted. */
#pragma once
#include "base/array.h"
#include "base/error.h"
#include "base/json.h"

/* Input past these, or nested deeper than WF_JSON_DEPTH, is refused. */
#define WF_JSON_MAX_BYTES (64 * WF_MIB)
#define WF_JSON_MAX_VALUES (2 * WF_MIB)

enum wf_json_type {
    WF_JSON_NULL,
    WF_JSON_BOOL,
    WF_JSON_INTEGER, /* a number without fraction or exponent that fits int64_t */
    WF_JSON_NUMBER,  /* any other */
    WF_JSON_STRING,
    WF_JSON_ARRAY,
    WF_JSON_OBJECT,
};

struct wf_json_value {
    enum wf_json_type type;
    uint32_t span;   /* itself and all values inside it, which follow it in memory */
    const char *key; /* NULL unless it is a member of an object */
    union {
        bool truth;
        int64_t integer;
        double number;
        const char *text; /* valid UTF-8; a string that holds \u0000 is refused */
        size_t count;     /* of an array's or an object's members */
    };
};

struct wf_json_document {
    WF_ARRAY(struct wf_json_value) values; /* the first is the outermost */
    char *text;
};

/* Parses exactly one value. Bad input is WF_ARGUMENT, with the line and column. The document owns
 * its texts until wf_json_document_destroy. On failure there is nothing to free. */
enum wf_cause wf_json_read(struct wf_json_document *out, const char *text, size_t bytes,
                           struct wf_error *err);

/* The same for a regular file. The error does not name the file. */
enum wf_cause wf_json_read_file(struct wf_json_document *out, const char *path,
                                struct wf_error *err);

void wf_json_document_destroy(struct wf_json_document *document);

/* The first member named `key`, or NULL, also if `object` is NULL or no object. */
const struct wf_json_value *wf_json_member(const struct wf_json_value *object, const char *key);

/* The same, but NULL too if the member has another type. */
const struct wf_json_value *wf_json_typed(const struct wf_json_value *object, const char *key,
                                          enum wf_json_type type);

/* The text of that member, or "" if it is missing or no string. */
const char *wf_json_text(const struct wf_json_value *object, const char *key);

/* Loops over the members of an array or object, which must not be NULL. Other values have none. */
#define WF_JSON_EACH(member, container)                        \
    for (const struct wf_json_value *member = (container) + 1; \
         member < (container) + (container)->span; member += member->span)
