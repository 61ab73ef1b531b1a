/* gpu/directory.c: laying out the directory, and keeping it up to date. */
#include "gpu/directory.h"

#include <string.h>

#include "proto/mesh.h"

#define BLOCK_ENTRIES WF_LENGTH(((struct ncclDevCommWindowTable *)NULL)->entries)
#define TABLE_BYTES (WF_MAX_WINDOWS / BLOCK_ENTRIES * sizeof(struct ncclDevCommWindowTable))

/* Kernels built against NCCL 2.32.6 and later find here a pointer to an int for each rank: its
 * distance from `lsaFlatBase` in units of 4 GiB, or INT32_MIN if it is not in the LSA team. */
#define DISTANCES_POINTER_AT 96

static size_t distances_at(const struct wf_directory *directory)
{
    return WEFT_EXTENTS_AT + (size_t)directory->ranks * sizeof(struct weft_extent);
}

static size_t record_bytes(const struct wf_directory *directory)
{
    return wf_round_up(distances_at(directory) + (size_t)directory->ranks * sizeof(int32_t),
                       WF_LINE_BYTES);
}

static enum wf_cause put(const struct wf_directory *directory, void *to, const void *data,
                         size_t bytes, struct wf_error *err)
{
    return wf_gpu_put(directory->module, to, data, bytes, directory->module->stream, err);
}

static enum wf_cause fill(struct wf_directory *directory, size_t records_at, struct wf_error *err)
{
    struct weft_state state = { .watch = directory->page->on_gpu,
                                .links = directory->links,
                                .ranks = (uint32_t)directory->ranks };
    WF_TRY(WF_CU(err, cuMemsetD8Async, directory->buffer.base, 0, records_at,
                 directory->module->stream));
    return put(directory, directory->state, &state, offsetof(struct weft_state, fences), err);
}

enum wf_cause wf_directory_open(struct wf_directory *directory, struct wf_gpu_module *module,
                                const struct wf_device *device, int ranks, struct wf_error *err)
{
    if (directory->records)
        return WF_OK;
    directory->module = module;
    directory->ranks = ranks;
    size_t links_at = wf_round_up(sizeof(struct weft_state), WF_LINE_BYTES);
    size_t table_at = links_at + (size_t)ranks * sizeof(struct weft_link);
    size_t records_at = wf_round_up(table_at + TABLE_BYTES, WF_LINE_BYTES);
    if (!directory->page)
        WF_TRY(wf_page_take(&module->pages,
                            sizeof(struct weft_watch) + (size_t)ranks * sizeof(uint64_t),
                            &directory->page, err));
    if (!directory->buffer.base)
        WF_TRY(wf_buffer_create(&directory->buffer, device,
                                records_at + WF_MAX_WINDOWS * record_bytes(directory), err));
    char *base = directory->buffer.base;
    directory->state = (struct weft_state *)base;
    directory->links = (struct weft_link *)(base + links_at);
    directory->table = (struct ncclDevCommWindowTable *)(base + table_at);
    WF_TRY(wf_gpu_finish(module, fill(directory, records_at, err), err));
    directory->records = base + records_at;
    return WF_OK;
}

void wf_directory_abandon(struct wf_directory *directory)
{
    directory->buffer = (struct wf_buffer){ 0 };
}

void wf_directory_destroy(struct wf_directory *directory)
{
    wf_buffer_destroy(&directory->buffer);
    if (directory->page)
        wf_page_return(&directory->module->pages, directory->page);
}

void *wf_directory_record(const struct wf_directory *directory, size_t slot)
{
    return directory->records + slot * record_bytes(directory);
}

static enum wf_cause set_entry(struct wf_directory *directory, size_t slot, const char *start,
                               uint64_t bytes, struct wf_error *err)
{
    uintptr_t entry[] = { (uintptr_t)start, bytes,
                          (uintptr_t)wf_directory_record(directory, slot) };
    return put(directory, &directory->table[slot / BLOCK_ENTRIES].entries[slot % BLOCK_ENTRIES],
               entry, sizeof entry, err);
}

/* Kernels may be searching for other windows. So an entry is emptied before it is used again, and
 * no mixture of an old one and a new can match. */
static enum wf_cause list(struct wf_directory *directory, size_t slot,
                          const struct ncclWindow_vidmem *record, const bool *live,
                          struct wf_error *err)
{
    for (size_t other = 0; other < WF_MAX_WINDOWS; other++) {
        uint64_t *word = &directory->listed[other / 64], bit = (uint64_t)1 << other % 64;
        if (*word & bit && !live[other]) {
            WF_TRY(set_entry(directory, other, NULL, 0, err));
            *word &= ~bit;
        }
    }
    for (size_t *block = &directory->linked_blocks; *block < slot / BLOCK_ENTRIES; ++*block) {
        struct ncclDevCommWindowTable *next = &directory->table[*block + 1];
        WF_TRY(put(directory, &next[-1].next, &next, sizeof(void *), err));
    }
    directory->listed[slot / 64] |= (uint64_t)1 << slot % 64;
    return set_entry(directory, slot, record->start, record->bytes, err);
}

static enum wf_cause put_record(const struct wf_directory *directory, char *to,
                                const struct ncclWindow_vidmem *record,
                                const struct weft_extent *extents, int lsa_size,
                                struct wf_error *err)
{
    char image[WEFT_EXTENTS_AT + WF_MAX_RANKS * (sizeof *extents + sizeof(uint64_t))] = { 0 };
    const char *distances = to + distances_at(directory);
    size_t bytes = distances_at(directory);
    memcpy(image, record, sizeof *record);
    memcpy(image + DISTANCES_POINTER_AT, (const void *)&distances, sizeof distances);
    memcpy(image + WEFT_EXTENTS_AT, extents, bytes - WEFT_EXTENTS_AT);
    for (int rank = 0; rank < directory->ranks; rank++, bytes += sizeof(int32_t)) {
        int place = rank - record->worldRank + record->lsaRank;
        int32_t distance =
            place >= 0 && place < lsa_size ? place * (int32_t)record->stride4G : INT32_MIN;
        memcpy(image + bytes, &distance, sizeof distance);
    }
    return put(directory, to, image, wf_round_up(bytes, sizeof(uint64_t)), err);
}

enum wf_cause wf_directory_enter(struct wf_directory *directory, size_t slot,
                                 const struct ncclWindow_vidmem *record,
                                 const struct weft_extent *extents, int lsa_size, const bool *live,
                                 struct wf_error *err)
{
    enum wf_cause cause =
        put_record(directory, wf_directory_record(directory, slot), record, extents, lsa_size, err);
    if (cause == WF_OK)
        cause = list(directory, slot, record, live, err);
    return wf_gpu_finish(directory->module, cause, err);
}

enum wf_cause wf_directory_connect(struct wf_directory *directory, const struct weft_link *links,
                                   const struct weft_inbox *inbox, bool neighbours,
                                   struct wf_error *err)
{
    struct weft_state state = { .inbox = *inbox,
                                .ranks = (uint32_t)directory->ranks,
                                .links_neighbours = neighbours };
    size_t at = offsetof(struct weft_state, inbox);
    enum wf_cause cause =
        put(directory, directory->links, links, (size_t)directory->ranks * sizeof *links, err);
    if (cause == WF_OK)
        cause = put(directory, (char *)directory->state + at, (char *)&state + at,
                    offsetof(struct weft_state, fences) - at, err);
    return wf_gpu_finish(directory->module, cause, err);
}
