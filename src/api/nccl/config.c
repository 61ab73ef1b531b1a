/* api/nccl/config.c: reading an ncclConfig_t of any version. */
#include <stdio.h>
#include <string.h>

#include "api/nccl/api.h"

#define CONFIG_MAGIC 0xcafebeefU
#define HEAD_BYTES offsetof(ncclConfig_t, blocking)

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

/* Copies into *known the fields that the caller's struct really has. */
static enum wf_cause read_fields(const ncclConfig_t *given, ncclConfig_t *known,
                                 struct wf_error *err)
{
    for (const struct field *field = fields; field < fields + WF_LENGTH(fields); field++) {
        int value;
        if (given->version < field->since || given->size < field->offset + sizeof value)
            continue;
        memcpy(&value, (const char *)given + field->offset, sizeof value);
        if (value != NCCL_CONFIG_UNDEF_INT)
            WF_TRY(wf_nccl_require_range(value, field->name, field->low, field->high, err));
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
    WF_TRY(wf_nccl_check_head(given->size, given->magic, CONFIG_MAGIC, "NCCL_CONFIG_INITIALIZER",
                              err));
    WF_TRY(read_fields(given, &known, err));
    if (known.minCTAs > known.maxCTAs)
        return known.maxCTAs == NCCL_CONFIG_UNDEF_INT
                   ? wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, "set both, or maxCTAs alone",
                             "config.minCTAs is %d, but config.maxCTAs is unset", known.minCTAs)
                   : wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, "keep minCTAs at or below maxCTAs",
                             "config.minCTAs is %d, but config.maxCTAs is %d", known.minCTAs,
                             known.maxCTAs);
    *config = (struct wf_config){ .blocking = known.blocking != 0,
                                  .max_blocks = known.maxCTAs > 0 ? known.maxCTAs : 0 };
    snprintf(config->name, sizeof config->name, "%s", known.commName ? known.commName : "");
    return WF_OK;
}
