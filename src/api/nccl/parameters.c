/* api/nccl/parameters.c: reading the table of settings by name. A handle is a row of it. */
#include <stdio.h>
#include <string.h>

#include "api/nccl/api.h"
#include "base/environment.h"

#define TEXT_BYTES 1024
#define MOST_KEYS 256

/* A number, or a text of the longest kind. */
union value {
    int64_t number;
    char text[TEXT_BYTES];
};

#define CHECK_FITS(field, name, type, fallback, low, high, ...) \
    static_assert(WF_SETTING_##type != WF_SETTING_TEXT || (high) < TEXT_BYTES, name " fits");
WF_SETTINGS(CHECK_FITS)

static enum wf_cause find(const char *key, const struct wf_setting **out, struct wf_error *err)
{
    WF_TRY(wf_nccl_require(key, "key", err));
    if ((*out = wf_setting_named(key)))
        return WF_OK;
    wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, "ncclParamGetAllParameterKeys lists them",
            "\"%.100s\" is not a setting of Weft", key);
    return WF_ARGUMENT;
}

static enum wf_cause read_value(const struct wf_setting *setting, union value *out,
                                struct wf_error *err)
{
    uintptr_t offset = (uintptr_t)setting - (uintptr_t)wf_setting_table;
    if (offset % sizeof *setting != 0 || offset / sizeof *setting >= wf_setting_count) {
        wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, "pass a handle from ncclParamBind",
                "%p is not the handle of a parameter", (const void *)setting);
        return WF_ARGUMENT;
    }
    WF_TRY(wf_environment_start(err));
    return wf_setting_read(setting, out, err);
}

/* As it was given, or the default. A value that is not valid is an error here too. */
static enum wf_cause read_text(const struct wf_setting *setting, char text[TEXT_BYTES],
                               struct wf_error *err)
{
    union value ignored;
    WF_TRY(read_value(setting, &ignored, err));
    const char *shown = wf_setting_show(setting, wf_setting_find(setting).text);
    snprintf(text, TEXT_BYTES, "%s", shown ? shown : "");
    return WF_OK;
}

static enum wf_cause read_number(const struct wf_setting *setting, const void *out, int64_t low,
                                 int64_t high, int64_t *number, struct wf_error *err)
{
    union value value;
    WF_TRY(wf_nccl_require(out, "out", err));
    WF_TRY(read_value(setting, &value, err));
    if (setting->type == WF_SETTING_TEXT)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, "use ncclParamGetStr", "%s is a text",
                       setting->name);
    *number = value.number;
    return wf_nccl_require_range(value.number, setting->name, low, high, err);
}

WF_NCCL(ncclResult_t, ncclParamBind, (ncclParamHandle_t * out, const char *key))
{
    struct wf_error err;
    const struct wf_setting *setting;
    if (wf_nccl_require(out, "out", &err) != WF_OK || find(key, &setting, &err) != WF_OK)
        return wf_nccl_report("ncclParamBind", err.cause, &err);
    *out = (ncclParamHandle_t)setting;
    return ncclSuccess;
}

/* clang-format off */
#define NUMBERS(X) \
    X(I8, int8_t, INT8_MIN, INT8_MAX)     X(U8, uint8_t, 0, UINT8_MAX) \
    X(I16, int16_t, INT16_MIN, INT16_MAX) X(U16, uint16_t, 0, UINT16_MAX) \
    X(I32, int32_t, INT32_MIN, INT32_MAX) X(U32, uint32_t, 0, UINT32_MAX) \
    X(I64, int64_t, INT64_MIN, INT64_MAX) X(U64, uint64_t, 0, INT64_MAX)
/* clang-format on */

#define DEFINE(suffix, type, low, high)                                                         \
    WF_NCCL(ncclResult_t, ncclParamGet##suffix, (ncclParamHandle_t handle, type * out))         \
    {                                                                                           \
        struct wf_error err;                                                                    \
        int64_t number = 0;                                                                     \
        enum wf_cause cause = read_number((const void *)handle, out, low, high, &number, &err); \
        if (cause == WF_OK)                                                                     \
            *out = (type)number;                                                                \
        return wf_nccl_report("ncclParamGet" #suffix, cause, &err);                             \
    }
NUMBERS(DEFINE)

WF_NCCL(ncclResult_t, ncclParamGetStr, (ncclParamHandle_t handle, const char **out))
{
    static _Thread_local char text[TEXT_BYTES];
    struct wf_error err;
    if (wf_nccl_require(out, "out", &err) != WF_OK ||
        read_text((const void *)handle, text, &err) != WF_OK)
        return wf_nccl_report("ncclParamGetStr", err.cause, &err);
    *out = text;
    return ncclSuccess;
}

static enum wf_cause read_bytes(const struct wf_setting *setting, void *out, int capacity,
                                int *length, struct wf_error *err)
{
    union value value;
    WF_TRY(wf_nccl_require(out, "out", err));
    WF_TRY(wf_nccl_require(length, "length", err));
    WF_TRY(read_value(setting, &value, err));
    bool is_text = setting->type == WF_SETTING_TEXT;
    if (is_text)
        WF_TRY(read_text(setting, value.text, err));
    *length = (int)(is_text ? strlen(value.text) + 1 : sizeof value.number);
    WF_TRY(wf_nccl_require_range(capacity, "the size of the buffer", *length, INT_MAX, err));
    memcpy(out, &value, (size_t)*length);
    return WF_OK;
}

WF_NCCL(ncclResult_t, ncclParamGet,
        (ncclParamHandle_t handle, void *out, int capacity, int *length))
{
    struct wf_error err;
    return wf_nccl_report("ncclParamGet",
                          read_bytes((const void *)handle, out, capacity, length, &err), &err);
}

WF_NCCL(ncclResult_t, ncclParamGetParameter, (const char *key, const char **value, int *length))
{
    static _Thread_local char text[TEXT_BYTES];
    const struct wf_setting *setting;
    struct wf_error err;
    if (wf_nccl_require(value, "value", &err) != WF_OK ||
        wf_nccl_require(length, "length", &err) != WF_OK || find(key, &setting, &err) != WF_OK ||
        read_text(setting, text, &err) != WF_OK)
        return wf_nccl_report("ncclParamGetParameter", err.cause, &err);
    *value = text;
    *length = (int)strlen(text);
    return ncclSuccess;
}

static const char *keys[MOST_KEYS];
static int key_count;

static void list_keys(void)
{
#define NAMES(field, name, type, fallback, low, high, choices, aliases, help) name " " aliases " "
    static char names[] = WF_SETTINGS(NAMES);
    char *rest;
    for (char *key = strtok_r(names, " ", &rest); key; key = strtok_r(NULL, " ", &rest)) {
        assert(key_count < MOST_KEYS);
        keys[key_count++] = key;
    }
}

WF_NCCL(ncclResult_t, ncclParamGetAllParameterKeys, (const char ***table, int *count))
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct wf_error err;
    if (wf_nccl_require(table, "table", &err) != WF_OK ||
        wf_nccl_require(count, "count", &err) != WF_OK)
        return wf_nccl_report("ncclParamGetAllParameterKeys", err.cause, &err);
    pthread_once(&once, list_keys);
    *table = keys;
    *count = key_count;
    return ncclSuccess;
}

WF_NCCL(void, ncclParamDumpAll, (void))
{
    char text[TEXT_BYTES];
    struct wf_error err;
    for (size_t i = 0; i < wf_setting_count; i++) {
        if (read_text(&wf_setting_table[i], text, &err) == WF_OK)
            wf_log(WF_LOG_ALWAYS, WF_THIS_RANK, "%s=%s", wf_setting_table[i].name, text);
        else
            wf_log_error(WF_LOG_ALWAYS, WF_THIS_RANK, &err);
    }
}
