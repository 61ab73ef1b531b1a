/* api/nccl/config.c: reading an ncclConfig_t or an ncclCollConfig_t of any version. */
#include <stdio.h>
#include <string.h>

#include "api/nccl/api.h"

#define HEAD_BYTES offsetof(ncclConfig_t, blocking)

/* Of the fields that later releases add, this alone promises something that Weft does not do. */
#define IMPLICIT_ORDER_AT 96
#define IMPLICIT_ORDER_SINCE NCCL_VERSION(2, 31, 0)

/* The policies are flags from this release on. */
#define POLICY_FLAGS_SINCE NCCL_VERSION(2, 29, 0)
#define ALL_POLICIES (NCCL_CTA_POLICY_EFFICIENCY | NCCL_CTA_POLICY_ZERO)

#define FIELD(name, since, low, high)                                                       \
    {                                                                                       \
        "config." #name, offsetof(ncclConfig_t, name), NCCL_VERSION(2, since, 0), low, high \
    }

static const struct field {
    const char *name;
    size_t offset;
    unsigned since; /* in an older caller's struct it may overlay padding */
    int low, high;
} fields[] = {
    FIELD(blocking, 14, 0, 1),           FIELD(cgaClusterSize, 17, 0, INT_MAX),
    FIELD(minCTAs, 17, 1, INT_MAX),      FIELD(maxCTAs, 17, 1, INT_MAX),
    FIELD(splitShare, 17, 0, 1),         FIELD(collnetEnable, 27, 0, 1),
    FIELD(CTAPolicy, 27, 0, 2),          FIELD(shrinkShare, 27, 0, 1),
    FIELD(nvlsCTAs, 27, 1, INT_MAX),     FIELD(nChannelsPerNetPeer, 28, 1, INT_MAX),
    FIELD(nvlinkCentricSched, 28, 0, 1),
};

enum wf_cause wf_nccl_check_head(size_t size, unsigned magic, unsigned expected,
                                 const char *initializer, struct wf_error *err)
{
    if (magic == expected && size >= HEAD_BYTES)
        return WF_OK;
    return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL,
                   "the struct has size %zu and magic %#x, not %#x; start from %s", size, magic,
                   expected, initializer);
}

static enum wf_cause check_option(int value, const char *name, int low, int high,
                                  struct wf_error *err)
{
    return value == NCCL_CONFIG_UNDEF_INT ? WF_OK
                                          : wf_nccl_require_range(value, name, low, high, err);
}

static enum wf_cause check_later_fields(const ncclConfig_t *given, struct wf_error *err)
{
    int implicit_order = 0;
    if (given->version >= IMPLICIT_ORDER_SINCE && given->size >= IMPLICIT_ORDER_AT + sizeof(int))
        memcpy(&implicit_order, (const char *)given + IMPLICIT_ORDER_AT, sizeof(int));
    if (implicit_order != 1)
        return WF_OK;
    return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK,
                   "leave it unset, and order the streams with events",
                   "config.launchOrderImplicit is 1, but Weft does not order the launches of "
                   "different communicators");
}

/* Copies into *known the fields that the caller's struct really has. */
static enum wf_cause read_fields(const ncclConfig_t *given, ncclConfig_t *known,
                                 struct wf_error *err)
{
    for (const struct field *field = fields; field < fields + WF_LENGTH(fields); field++) {
        int value;
        if (given->version < field->since || given->size < field->offset + sizeof value)
            continue;
        memcpy(&value, (const char *)given + field->offset, sizeof value);
        bool flags = field->offset == offsetof(ncclConfig_t, CTAPolicy) &&
                     given->version >= POLICY_FLAGS_SINCE;
        WF_TRY(
            check_option(value, field->name, field->low, flags ? ALL_POLICIES : field->high, err));
        memcpy((char *)known + field->offset, &value, sizeof value);
    }
    if (given->version >= NCCL_VERSION(2, 27, 0) &&
        given->size >= offsetof(ncclConfig_t, commName) + sizeof given->commName)
        known->commName = given->commName;
    return WF_OK;
}

enum wf_cause wf_nccl_read_config(const ncclConfig_t *given, struct wf_config *config,
                                  struct wf_error *err)
{
    ncclConfig_t known = NCCL_CONFIG_INITIALIZER;
    if (!given)
        return WF_OK;
    WF_TRY(wf_nccl_check_head(given->size, given->magic, WF_NCCL_MAGIC, "NCCL_CONFIG_INITIALIZER",
                              err));
    WF_TRY(read_fields(given, &known, err));
    WF_TRY(check_later_fields(given, err));
    if (known.minCTAs > known.maxCTAs)
        return known.maxCTAs == NCCL_CONFIG_UNDEF_INT
                   ? wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, "set both, or maxCTAs alone",
                             "config.minCTAs is %d, but config.maxCTAs is unset", known.minCTAs)
                   : wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, "keep minCTAs at or below maxCTAs",
                             "config.minCTAs is %d, but config.maxCTAs is %d", known.minCTAs,
                             known.maxCTAs);
    config->blocking = known.blocking != 0;
    config->max_blocks = known.maxCTAs > 0 ? known.maxCTAs : 0;
    snprintf(config->name, sizeof config->name, "%s", known.commName ? known.commName : "");
    return WF_OK;
}

/* Weft has none of NCCL's algorithms, so it meets any list that only rules some out. */
static enum wf_cause check_selection(const ncclCollConfig_t *config, struct wf_error *err)
{
    const char *text = config->algSelection ? config->algSelection : "";
    char first = text[strspn(text, " \t")];
    WF_TRY(wf_nccl_require_range(config->forceAlgSelection, "config.forceAlgSelection", 0, 1, err));
    if (!config->forceAlgSelection || first == '\0' || first == '^')
        return WF_OK;
    return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, "leave it unset, or set forceAlgSelection to 0",
                   "config.algSelection is \"%.100s\", but Weft has algorithms of its own", text);
}

enum wf_cause wf_nccl_read_call_config(const ncclCollConfig_t *given, void **event,
                                       struct wf_error *err)
{
    ncclCollConfig_t known = NCCL_COLLCONFIG_INITIALIZER;
    WF_TRY(wf_nccl_check_head(given->size, given->magic, WF_NCCL_MAGIC,
                              "NCCL_COLLCONFIG_INITIALIZER", err));
    /* Every release ends it at a whole word, so no pointer is cut in two. */
    memcpy(&known, given, wf_min(given->size, sizeof known) / sizeof(void *) * sizeof(void *));
    WF_TRY(check_option(known.maxCTAs, "config.maxCTAs", 1, INT_MAX, err));
    WF_TRY(check_option(known.minCTAs, "config.minCTAs", 1,
                        known.maxCTAs > 0 ? known.maxCTAs : INT_MAX, err));
    WF_TRY(check_option(known.nvlsCTAs, "config.nvlsCTAs", 1, INT_MAX, err));
    WF_TRY(check_option(known.cgaClusterSize, "config.cgaClusterSize", 0, INT_MAX, err));
    WF_TRY(check_option(known.CTAPolicy, "config.CTAPolicy", 0, ALL_POLICIES, err));
    *event = known.launchCompletionEvent;
    return check_selection(&known, err);
}
