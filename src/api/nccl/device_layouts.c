/* api/nccl/device_layouts.c: the structs of programs that were built against NCCL 2.29 or later. */
#include <string.h>

#include "api/nccl/device.h"

/* Even patch releases have changed what kernels read, so each range ends at one that was checked.
 */
static const struct wf_device_layout layouts[] = {
    /* first, last, bytes, rank, flat base, stride, multimem, barrier, abort */
    { 22902, 22903, 200, 0, 48, 64, 112, 120, 0 },
    { 22905, 22907, 224, 0, 48, 64, 112, 120, 216 },
    { 23000, 23007, 240, 8, 56, 72, 120, 128, 208 },
    { 23100, 23102, 248, 8, 48, 56, 72, 80, 168 },
    { 23200, 23207, 248, 8, 48, 56, 72, 80, 168 },
};

struct head {
    size_t size;
    uint32_t magic; /* where the requirements of 2.28 have an aligned pointer */
    uint32_t version;
};

/* Each release has a part of this. The unnamed fields only tune GIN. */
struct newer_requirements {
    struct head head;
    ncclDevCommRequirements_t common;
    int gin_connection_type, unnamed[3];
    int world_gin_barriers, more_unnamed[3];
    uint8_t use_runtime_version;
    int cft_capabilities, cft_barriers;
};

const struct wf_device_layout *wf_device_layout_find(uint32_t version)
{
    for (size_t i = 0; i < WF_LENGTH(layouts); i++)
        if (version >= layouts[i].first && version <= layouts[i].last)
            return &layouts[i];
    return NULL;
}

static enum wf_cause refuse(uint32_t version, const char *reason, struct wf_error *err)
{
    return wf_fail(err, WF_USAGE, WF_THIS_RANK, WF_RECOMPILE,
                   "the program was built against the device headers of NCCL %u.%u.%u, %s",
                   version / 10000, version / 100 % 100, version % 100, reason);
}

enum wf_cause wf_client_read(const void *given, struct wf_client *out, struct wf_error *err)
{
    struct newer_requirements all = { 0 };
    struct head head;
    memcpy(&head, given, sizeof head);
    if (head.magic != WF_NCCL_MAGIC) {
        memcpy(&out->requirements, given, sizeof out->requirements);
        return WF_OK;
    }
    if (!(out->layout = wf_device_layout_find(head.version)))
        return refuse(head.version, "whose layouts this release of Weft does not know", err);
    if (head.size < sizeof head + sizeof all.common)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK,
                       "start from NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER",
                       "the requirements have size %zu, which is too small", head.size);
    memcpy(&all, given, wf_min(head.size, sizeof all));
    if (all.cft_capabilities || all.cft_barriers)
        return refuse(head.version, "and asks for CFT, which Weft does not have", err);
    if (all.use_runtime_version)
        return refuse(head.version, "and useRuntimeVersion hides what its kernels expect", err);
    out->requirements = all.common;
    out->version = head.version;
    out->wants_gin = all.gin_connection_type || all.world_gin_barriers;
    return WF_OK;
}

static void **resources_in(const void *device, size_t rank_at)
{
    return (void **)((char *)device + rank_at + offsetof(ncclDevComm_t, resourceWindow));
}

/* What serves GIN and CFT stays 0. */
void **wf_client_write(const struct wf_client *client, const ncclDevComm_t *ours,
                       const void *released, void *out)
{
    const struct wf_device_layout *layout = client->layout;
    const struct ncclWindow_vidmem *window = &ours->resourceWindow_inlined;
    const uint32_t head[] = { WF_NCCL_MAGIC, client->version };
    const uint32_t placement[] = { window->stride4G, window->mcOffset4K };
    char *to = out;
    if (!layout) {
        memcpy(out, ours, sizeof *ours);
        return resources_in(out, 0);
    }
    memset(to, 0, layout->bytes);
    memcpy(to, head, layout->rank_at);
    memcpy(to + layout->rank_at, ours, offsetof(ncclDevComm_t, resourceWindow_inlined));
    memcpy(to + layout->flat_base_at, (const void *)&window->lsaFlatBase, sizeof(void *));
    memcpy(to + layout->stride_at, placement, sizeof placement);
    memcpy(to + layout->multimem_at, &ours->lsaMultimem, sizeof ours->lsaMultimem);
    memcpy(to + layout->barrier_at, &ours->lsaBarrier, sizeof ours->lsaBarrier);
    if (layout->abort_at)
        memcpy(to + layout->abort_at, (const void *)&released, sizeof released);
    return resources_in(out, layout->rank_at);
}

/* No rank looks like the magic, which is negative. */
void *wf_resources_of(const void *device)
{
    uint32_t head[2];
    memcpy(head, device, sizeof head);
    return *resources_in(device, head[0] == WF_NCCL_MAGIC ? sizeof head : 0);
}
