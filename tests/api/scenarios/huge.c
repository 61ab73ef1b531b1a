/* scenarios/huge.c: counts that do not fit in 32 bits. */
#include <string.h>
#include <sys/mman.h>

#include "rig/probe.h"

#define HUGE_BYTES (((size_t)1 << 32) + 4099)

/* Buffers repeat one tile. Its length is odd, so data that lands 2^32 bytes off does not fit in. */
#define TILE_BYTES (4 * MIB + 1)

struct huge {
    uint8_t *memory, *tile, *found;
    cudaStream_t stream;
};

static void make_tile(struct huge *huge, unsigned factor)
{
    for (size_t i = 0; i < TILE_BYTES; i++)
        huge->tile[i] = (uint8_t)(factor * (i % 251 + 1));
}

static size_t tile_bytes_at(size_t offset)
{
    return HUGE_BYTES - offset < TILE_BYTES ? HUGE_BYTES - offset : TILE_BYTES;
}

static void fill(struct huge *huge, unsigned factor)
{
    make_tile(huge, factor);
    for (size_t at = 0; at < HUGE_BYTES; at += TILE_BYTES)
        device_copy(huge->memory + at, huge->tile, tile_bytes_at(at), huge->stream);
}

static void verify(struct huge *huge, unsigned factor)
{
    make_tile(huge, factor);
    for (size_t at = 0; at < HUGE_BYTES; at += TILE_BYTES) {
        const uint8_t *found = device_is_gpu() ? huge->found : huge->memory + at;
        if (device_is_gpu())
            device_copy(huge->found, huge->memory + at, tile_bytes_at(at), huge->stream);
        if (memcmp(found, huge->tile, tile_bytes_at(at)) == 0)
            continue;
        size_t i = 0;
        while (found[i] == huge->tile[i])
            i++;
        fail("index %zu: expected %d, got %d", at + i, huge->tile[i], found[i]);
    }
}

static void reduce_then_send(struct huge *huge, ncclComm_t comm, int rank)
{
    crew_note("all-reduce");
    fill(huge, 1 + (unsigned)rank);
    OK(ncclAllReduce(huge->memory, huge->memory, HUGE_BYTES, ncclUint8, ncclSum, comm,
                     huge->stream));
    comm_wait(comm, huge->stream);
    verify(huge, 1 + 2);

    crew_note("send");
    if (rank == 0) {
        fill(huge, 5);
        OK(ncclSend(huge->memory, HUGE_BYTES, ncclUint8, 1, comm, huge->stream));
    } else {
        OK(ncclRecv(huge->memory, HUGE_BYTES, ncclUint8, 0, comm, huge->stream));
    }
    comm_wait(comm, huge->stream);
    if (rank == 1)
        verify(huge, 5);
}

SCENARIO(counts_past_32_bits_are_reduced_and_sent, 2, PROCESSES_ONLY)
{
    if (UNDER_SANITIZER) {
        crew_skip("a sanitizer takes too long and too much memory over 8 GiB");
        return;
    }
    if (crew_sum(device_free_bytes() < 3 * HUGE_BYTES)) {
        crew_skip("needs 12 GiB of free memory");
        return;
    }
    ncclComm_t comm = comm_create(rank, ranks);
    struct huge huge = { device_alloc(HUGE_BYTES), pinned_alloc(TILE_BYTES),
                         pinned_alloc(TILE_BYTES), stream_of(rank, 0) };
    if (!device_is_gpu()) /* Spares a million page faults, where the kernel allows. */
        madvise(huge.memory + (-(uintptr_t)huge.memory & (2 * MIB - 1)), HUGE_BYTES - 2 * MIB,
                MADV_HUGEPAGE);
    reduce_then_send(&huge, comm, rank);
    comm_destroy(comm);
    device_free(huge.memory);
    pinned_free(huge.tile);
    pinned_free(huge.found);
}
