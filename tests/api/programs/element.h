/* programs/element.h: single elements as bit patterns: making them up, and reducing them slowly. */
#pragma once
#include <nccl.h>
#include <stdbool.h>
#include <stdint.h>

#include "rig/scenario.h"

/* After ncclSum to ncclAvg. */
enum { PREMUL_HOST = ncclNumOps, PREMUL_DEVICE, OPERATOR_COUNT };

/* A well-stirred function of both numbers; the source of every random choice. */
static inline uint64_t mix(uint64_t key, uint64_t index)
{
    uint64_t bits = key + (index + 1) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 31) * 0xd6e8feb86659fd93;
    bits = (bits ^ bits >> 29) * 0xd6e8feb86659fd93;
    return bits ^ bits >> 32;
}

const char *element_name(ncclDataType_t type);
size_t element_bytes(ncclDataType_t type);

uint64_t element_load(ncclDataType_t type, const void *array, size_t index);
void element_store(ncclDataType_t type, void *array, size_t index, uint64_t bits);

/* A float is near 1 in size, so that every operand and its place in the order shows in the result.
 * With `wild`, many are zeros, subnormal, huge, infinite or NaN instead. */
uint64_t element_make(ncclDataType_t type, uint64_t random, bool wild);

/* With several hosts, each combines its own ranks and rounds. Then teams of up to `radix` do the
 * same with those results, until one is left. */
struct order {
    int ranks, hosts, radix;
    int host_of[MAX_RANKS]; /* numbered by their lowest ranks */
};

/* Combines one input from each rank, in rank order. Only the premultiplied sums read `scalars`. */
uint64_t element_reduce(ncclDataType_t type, int op, const uint64_t *inputs,
                        const uint64_t *scalars, const struct order *order);

/* Equal, or different only in a NaN's bits or in the sign of a zero that min or max chose. */
bool element_matches(ncclDataType_t type, int op, uint64_t expected, uint64_t got);
