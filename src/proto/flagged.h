/* proto/flagged.h: payload with the flags inside it, so that a GPU needs no fence to send it.
 *
 * Eight bytes of data become a cell of two words. Each word has its own flag, since a wider store
 * may tear between GPUs. */
#pragma once
#include "proto/atomic.h"
#include "proto/mesh.h"

#define WF_CELL_DATA_BYTES 8
#define WF_CELL_BYTES 16

/* Flags repeat after 2^31 calls. A cell that no call rewrites could then pass for a new one, so
 * both mailboxes are wiped twice in that time. */
#define WF_FLAG_PERIOD ((uint64_t)1 << 31)
#define WF_WIPE_PERIOD (WF_FLAG_PERIOD / 2)

/* Never 0, which is what a wiped cell holds. */
WF_INLINE uint32_t wf_cell_flag(uint64_t call)
{
    return (uint32_t)(call | WF_FLAG_PERIOD);
}

WF_INLINE struct wf_pair wf_cell_make(uint64_t data, uint32_t flag)
{
    uint64_t high = (uint64_t)flag << 32;
    struct wf_pair cell = { high | (uint32_t)data, high | data >> 32 };
    return cell;
}

/* True if the cell bears `flag`; only then does *data mean anything. */
WF_INLINE bool wf_cell_open(struct wf_pair cell, uint32_t flag, uint64_t *data)
{
    *data = (uint32_t)cell.low | cell.high << 32;
    return (uint32_t)(cell.low >> 32) == flag && (uint32_t)(cell.high >> 32) == flag;
}

WF_INLINE void wf_cell_store(char *at, uint64_t data, uint32_t flag)
{
    struct wf_pair cell = wf_cell_make(data, flag);
    wf_store_pair((uint64_t *)at, cell.low, cell.high);
}

WF_INLINE bool wf_cell_load(const char *at, uint32_t flag, uint64_t *data)
{
    return wf_cell_open(wf_load_pair((const uint64_t *)at), flag, data);
}

/* Ends every call, whatever its protocol, after its payload has been read and before the next
 * header is posted. `threads` callers share the work. */
WF_INLINE void wf_cells_retire(const struct wf_mesh *mesh, uint32_t channel, uint64_t call,
                               uint32_t thread, uint32_t threads)
{
    if (__builtin_expect(call % WF_WIPE_PERIOD > 1, 1))
        return;
    uint32_t cells = mesh->layout.eager_bytes / WF_CELL_DATA_BYTES;
    for (int peer = 0; peer < (int)mesh->layout.ranks; peer++) {
        if (peer == mesh->rank)
            continue;
        char *payload = wf_mesh_payload(mesh, mesh->rank, peer, channel, call);
        for (uint32_t cell = thread; cell < cells; cell += threads)
            wf_cell_store(payload + (uint64_t)cell * WF_CELL_BYTES, 0, 0);
    }
    wf_fence(); /* The next header lets the peers write here again. */
}
