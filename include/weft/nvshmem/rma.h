/* weft/nvshmem/rma.h: puts and gets of a thread, a warp or a block.
 *
 * A group synchronises before each and after it. Only a get from a PE that is not mapped gains from
 * not blocking. */
#pragma once
#include <weft/nvshmem/words.h>

namespace weft
{
namespace nvshmem
{

/* A warp does not post less, unless that is all. */
constexpr uint32_t WARP_GRAIN_BYTES = 4096;

/* It has less to work out than copy(), and fewer registers to save. */
WEFT_OUTLINED void copy_vectors(char *to, const char *from, uint64_t bytes, uint32_t rank,
                                uint32_t size)
{
    copy_units<Pair>(to, from, bytes, rank, size);
}

template <class Word> WEFT_GPU void copy_word(char *to, const char *from)
{
    typedef Word __attribute__((may_alias)) Any;
    *(Any *)to = *(const Any *)from;
}

WEFT_GPU void copy_by(Group group, char *to, const char *from, uint64_t bytes)
{
    const uint32_t bounds = (uint32_t)((uintptr_t)to | (uintptr_t)from | bytes);
    if (bytes == 8 && bounds % 8 == 0) {
        if (group.leads())
            copy_word<uint64_t>(to, from);
    } else if (bytes == 4 && bounds % 4 == 0) {
        if (group.leads())
            copy_word<uint32_t>(to, from);
    } else if (bounds % sizeof(Pair) == 0) {
        WEFT_AFAR(copy_vectors)(to, from, bytes, group.rank, group.size);
    } else {
        WEFT_AFAR(copy)(to, from, bytes, group.rank, group.size);
    }
}

/* To a PE that is not mapped. */
WEFT_GPU void post_by(Group group, weft_state *device, int pe, uint64_t offset, const char *from,
                      uint64_t bytes)
{
    const Range share = Range{ 0, bytes }.part(group.warp(), group.warps(), WARP_GRAIN_BYTES);
    if (share.size)
        remote::put(device, group.lanes(), pe, offset + share.at, from + share.at, share.size);
}

WEFT_OUTLINED void put_far(const State *state, Group group, void *to, const void *from,
                           uint64_t bytes, int pe)
{
    if (!bytes || !check_target(*state, to, bytes, pe))
        return;
    if (char *there = mapped(*state, to, pe))
        copy(there, (const char *)from, bytes, group.rank, group.size);
    else
        post_by(group, state->device, pe, offset_of(*state, to), (const char *)from, bytes);
}

WEFT_GPU void put(const State &state, Group group, void *to, const void *from, uint64_t bytes,
                  int pe)
{
    group.sync();
    if (is_near(state, to, bytes, pe))
        copy_by(group, near(state, to, pe), (const char *)from, bytes);
    else
        WEFT_AFAR(put_far)(&state, group, to, from, bytes, pe);
    group.sync();
}

WEFT_OUTLINED void put_signal_far(const State *state, Group group, void *to, const void *from,
                                  uint64_t bytes, uint64_t *word, weft_operator op, uint64_t value,
                                  int pe)
{
    if (!check_word(*state, word, sizeof *word, pe) || (bytes && !check_heap(*state, to, bytes)))
        return;
    if (!mapped(*state, word, pe) && bytes && (group.warps() == 1 || bytes <= WARP_GRAIN_BYTES)) {
        if (group.warp() == 0) /* The last parcel carries the signal. */
            remote::put_signal(state->device, group.lanes(), pe, offset_of(*state, to), from, bytes,
                               offset_of(*state, word), op, value);
        return;
    }
    put_far(state, group, to, from, bytes, pe);
    group.sync();
    if (group.leads())
        signal_far(state, word, op, value, pe, true);
}

WEFT_GPU void put_signal(const State &state, Group group, void *to, const void *from,
                         uint64_t bytes, uint64_t *word, weft_operator op, uint64_t value, int pe)
{
    group.sync();
    /* The checks run while a lone word is on its way. */
    const bool is_word = bytes == 8 && is_aligned(from, 8);
    const uint64_t bits = is_word && group.leads() ? load_early(from) : 0;
    const bool are_near = is_near(state, to, bytes, pe) & takes_signals(state, word, pe);
    if (are_near & is_word & is_aligned(to, 8)) {
        if (group.leads()) {
            copy_word<uint64_t>(near(state, to, pe), (const char *)&bits);
            signal_near(state, word, op, value, pe, true);
        }
    } else if (are_near) {
        copy_by(group, near(state, to, pe), (const char *)from, bytes);
        group.sync();
        if (group.leads())
            signal_near(state, word, op, value, pe, true);
    } else {
        WEFT_AFAR(put_signal_far)(&state, group, to, from, bytes, word, op, value, pe);
    }
    group.sync();
}

WEFT_OUTLINED void get_far(const State *state, Group group, void *to, const void *from,
                           uint64_t bytes, int pe, bool blocks)
{
    if (!bytes || !check_target(*state, from, bytes, pe))
        return;
    if (const char *there = mapped(*state, from, pe))
        return copy((char *)to, there, bytes, group.rank, group.size);
    const Range share = Range{ 0, bytes }.part(group.warp(), group.warps(), WARP_GRAIN_BYTES);
    const uint64_t offset = offset_of(*state, from) + share.at;
    if (share.size && blocks)
        remote::get(state->device, group.lanes(), pe, (char *)to + share.at, offset, share.size);
    else if (share.size)
        remote::start_get(state->device, group.lanes(), pe, (char *)to + share.at, offset,
                          share.size);
}

WEFT_GPU void get(const State &state, Group group, void *to, const void *from, uint64_t bytes,
                  int pe, bool blocks)
{
    group.sync();
    if (is_near(state, from, bytes, pe))
        copy_by(group, (char *)to, near(state, from, pe), bytes);
    else
        WEFT_AFAR(get_far)(&state, group, to, from, bytes, pe, blocks);
    group.sync();
}

/* Strides count elements. */
struct Strided {
    char *to;
    const char *from;
    int64_t to_stride, from_stride;
    uint64_t count;
    uint32_t width;

    WEFT_GPU Strided part(Range range) const
    {
        return { to + range.at * to_stride * width,
                 from + range.at * from_stride * width,
                 to_stride,
                 from_stride,
                 range.size,
                 width };
    }
};

template <class Unit> WEFT_GPU void copy_elements(Group group, const Strided &call)
{
    const uint32_t units = call.width / sizeof(Unit);
#pragma unroll 1
    for (uint64_t i = group.rank; i < call.count; i += group.size)
#pragma unroll 1
        for (uint32_t unit = 0; unit < units; unit++)
            ((Unit *)call.to)[(int64_t)i * call.to_stride * units + unit] =
                ((const Unit *)call.from)[(int64_t)i * call.from_stride * units + unit];
}

WEFT_GPU void copy_strided(Group group, const Strided &call)
{
    const uint32_t bounds = (uint32_t)((uintptr_t)call.to | (uintptr_t)call.from) | call.width;
    if (bounds % 8 == 0)
        copy_elements<uint64_t>(group, call);
    else if (bounds % 4 == 0)
        copy_elements<uint32_t>(group, call);
    else if (bounds % 2 == 0)
        copy_elements<uint16_t>(group, call);
    else
        copy_elements<uint8_t>(group, call);
}

WEFT_GPU bool check_strided(const State &state, const Strided &call, int pe, bool gets)
{
    if (call.to_stride < 1 || call.from_stride < 1) {
        report(state.device, WEFT_BAD_STRIDE,
               (uint64_t)(call.to_stride < 1 ? call.to_stride : call.from_stride), 0);
        return false;
    }
    const uint64_t stride = (uint64_t)(gets ? call.from_stride : call.to_stride);
    const bool overflows = call.count - 1 > (UINT64_MAX / 16 - 1) / stride;
    const uint64_t bytes = overflows ? UINT64_MAX : ((call.count - 1) * stride + 1) * call.width;
    return check_target(state, gets ? call.from : call.to, bytes, pe);
}

WEFT_OUTLINED void move_strided(const State *state, Group group, Strided call, int pe, bool gets)
{
    if (!call.count || !check_strided(*state, call, pe, gets))
        return;
    if (char *there = mapped(*state, gets ? call.from : call.to, pe)) {
        if (gets)
            call.from = there;
        else
            call.to = there;
        return copy_strided(group, call);
    }
    call = call.part(Range{ 0, call.count }.part(group.warp(), group.warps(), WARP));
    if (call.count && gets)
        remote::get_strided(state->device, group.lanes(), pe, call.to, call.to_stride,
                            offset_of(*state, call.from), call.from_stride, call.count, call.width);
    else if (call.count)
        remote::put_strided(state->device, group.lanes(), pe, offset_of(*state, call.to),
                            call.to_stride, call.from, call.from_stride, call.count, call.width);
}

WEFT_GPU void strided(const State &state, Group group, Strided call, int pe, bool gets)
{
    group.sync();
    WEFT_AFAR(move_strided)(&state, group, call, pe, gets);
    group.sync();
}

} // namespace nvshmem
} // namespace weft
