/* gpu/kernels/multicast.cuh: a direct plan whose loads the switch sums, or whose stores it copies.
 *
 * It sends the words that the direct plan sends, and fences both ways between the addresses of the
 * buffers and their multicast aliases. So a peer may run the same call in the ordinary way. */
#pragma once
#include "gpu/kernels/multimem.cuh"
#include "gpu/kernels/shortcut.cuh"

#ifdef WF_HAS_MULTIMEM

template <class Load, class Store>
WF_INLINE void move_slice(const wf_multicast_slice &slice, Load load, Store store)
{
    constexpr uint32_t row = WF_MAX_THREADS * sizeof(Vector);
    const uint64_t start = (uint64_t)wf_block() * slice.piece_bytes;
    const uint32_t bytes = (uint32_t)wf_course_piece(slice.bytes, start, slice.piece_bytes);
#pragma unroll 1
    for (uint32_t at = wf_thread() * sizeof(Vector); at < bytes; at += DEPTH * row) {
        Vector vectors[DEPTH] = {};
#pragma unroll
        for (int i = 0; i < DEPTH; i++)
            if (at + i * row < bytes)
                vectors[i] = load(slice.from + start + at + i * row);
#pragma unroll
        for (int i = 0; i < DEPTH; i++)
            if (at + i * row < bytes)
                store(slice.to + start + at + i * row, vectors[i]);
    }
}

template <int Type> WF_INLINE void sum_through_switch(const wf_multicast_slice &slice, bool to_all)
{
    move_slice(
        slice, [](const char *at) { return wf_multicast_sum<Type>(at); },
        [=](char *at, Vector sum) {
            if (to_all)
                wf_multicast_store(at, sum);
            else
                wf_store_vector(at, sum, false);
        });
}

/* This block's piece. */
WF_INLINE void move_through_switch(const wf_multicast_slice &slice)
{
    const wf_signature call = wf_header_signature(&slice.header);
    if (call.kind == WF_ALL_GATHER)
        move_slice(
            slice, [](const char *at) { return wf_load_vector(at, false); },
            [](char *at, Vector vector) { wf_multicast_store(at, vector); });
    else if (call.type == WF_F32)
        sum_through_switch<WF_F32>(slice, call.kind == WF_ALL_REDUCE);
    else if (call.type == WF_BF16)
        sum_through_switch<WF_BF16>(slice, call.kind == WF_ALL_REDUCE);
    else
        sum_through_switch<WF_F16>(slice, call.kind == WF_ALL_REDUCE);
}

/* For one warp. One address stands for all ranks only if their offsets are the same too. */
WF_INLINE Verdict enter_multicast(const wf_gpu_comm &comm, const wf_header &header, uint64_t call)
{
    bool suited = true;
    auto compare = [&](int, const wf_header &seen) {
        suited = suited && seen.in == header.in && seen.out == header.out;
    };
    post_headers(comm.mesh, call, header);
    if (!check_headers(comm, call, header, compare)) {
        withdraw_windows(comm.mesh, call, header);
        return FAILED;
    }
    wf_fence_aliases(); /* After all that the ranks did to their buffers before this call. */
    return warp_all(suited) ? DONE : UNSUITED;
}

/* For the whole block, as take_shortcut is. */
WF_INLINE Verdict take_multicast(const wf_gpu_comm &comm, const wf_multicast_slice &slice)
{
    return run_alone(
        comm, slice.header,
        [&](uint64_t call) { return enter_multicast(comm, slice.header, call); },
        [&] { move_through_switch(slice); },
        [] {
            wf_fence_aliases(); /* Before all that they do to them afterwards. */
        });
}

#endif
