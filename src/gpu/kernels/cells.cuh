/* gpu/kernels/cells.cuh: moving words between the program's buffers and flagged cells. */
#pragma once
#include "gpu/kernels/wait.cuh"
#include "proto/flagged.h"

/* Up to 8 of the `bytes` at `at`, at any alignment. Touches nothing outside them. */
WF_INLINE uint64_t load_word(const char *at, uint32_t bytes)
{
    if (bytes >= 8 && (uintptr_t)at % 8 == 0)
        return *(const uint64_t *)at;
    if (((uintptr_t)at | bytes) % 4 == 0)
        return *(const uint32_t *)at | (bytes > 4 ? (uint64_t)((const uint32_t *)at)[1] << 32 : 0);
    uint64_t word = 0;
#pragma unroll
    for (uint32_t i = 0; i < 8; i++)
        if (i < bytes)
            word |= (uint64_t)(uint8_t)at[i] << 8 * i;
    return word;
}

WF_INLINE void store_word(char *at, uint32_t bytes, uint64_t word)
{
    if (bytes >= 8 && (uintptr_t)at % 8 == 0) {
        *(uint64_t *)at = word;
        return;
    }
#pragma unroll
    for (uint32_t i = 0; i < 8; i++)
        if (i < bytes)
            at[i] = (char)(word >> 8 * i);
}

/* Where one of several sources has its word: in a cell from `peer`, or (peer < 0) in hand. */
struct Source {
    int peer;
    const char *cell;
};

/* Calls take(index, word) for up to Group of the sources from `first` on, in order. It polls their
 * cells at once, so the latencies overlap. False if it gave up. */
template <int Group, class Locate, class Take>
WF_INLINE bool gather_cells(const wf_gpu_comm &comm, uint64_t call, const wf_header &header,
                            int first, int sources, uint64_t in_hand, Locate locate, Take take)
{
    const uint32_t flag = wf_cell_flag(call);
    wf_pair cells[Group];
    uint64_t word;
#pragma unroll
    for (int i = 0; i < Group; i++)
        cells[i] = wf_cell_make(in_hand, flag);
    auto missing = [&] {
#pragma unroll
        for (int i = 0; i < Group; i++)
            if (first + i < sources && locate(first + i).peer >= 0)
                cells[i] = wf_load_pair((const uint64_t *)locate(first + i).cell);
        int late = -1;
#pragma unroll
        for (int i = 0; i < Group; i++)
            if (!wf_cell_open(cells[i], flag, &word))
                late = first + i;
        return late < 0 ? late : locate(late).peer;
    };
    if (!wait_for(comm, call, header, missing))
        return false;
#pragma unroll
    for (int i = 0; i < Group; i++) {
        wf_cell_open(cells[i], flag, &word);
        if (first + i < sources)
            take(first + i, word);
    }
    return true;
}
