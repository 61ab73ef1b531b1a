/* bench/pattern.c: choosing and encoding values. It shares no arithmetic with the library. */
#include "bench/pattern.h"

#include <math.h>
#include <string.h>

static const struct format {
    int exponent_bits; /* 0 for an integer */
    int fraction_bits;
} formats[WF_TYPE_COUNT] = {
    [WF_F16] = { 5, 10 }, [WF_F32] = { 8, 23 }, [WF_F64] = { 11, 52 },
    [WF_BF16] = { 8, 7 }, [WF_E4M3] = { 4, 3 }, [WF_E5M2] = { 5, 2 },
};

/* The type holds every whole number up to this one, and so does a double. */
static uint64_t largest_value(enum wf_type type)
{
    const uint64_t cap = 48;
    if (formats[type].exponent_bits)
        return (uint64_t)1 << wf_min((uint64_t)formats[type].fraction_bits + 1, cap);
    return ((uint64_t)1 << wf_min(8 * (uint64_t)wf_type_bytes(type) - 1, cap)) - 1;
}

/* `value` is not negative. */
static uint64_t encode(enum wf_type type, double value)
{
    struct format format = formats[type];
    if (format.exponent_bits == 0 || value == 0)
        return (uint64_t)value;
    int least = 2 - (1 << (format.exponent_bits - 1)); /* the exponent of the subnormals */
    int exponent = ilogb(value) > least ? ilogb(value) : least;
    /* The leading one of a normal number carries into the exponent field. */
    return ((uint64_t)(exponent - least) << format.fraction_bits) +
           (uint64_t)llrint(ldexp(value, format.fraction_bits - exponent));
}

static uint64_t scramble(uint64_t bits)
{
    for (int round = 0; round < 3; round++)
        bits = (bits ^ bits >> 29) * 0x9e3779b97f4a7c15u + 1;
    return bits >> 8;
}

static uint64_t input(const struct wf_point *point, unsigned seed, int rank, size_t position)
{
    uint64_t noise = scramble((uint64_t)seed << 40 | (uint64_t)rank << 20 | position);
    uint64_t largest = largest_value(point->type);
    uint64_t turn = ((uint64_t)rank + position + seed) % (uint64_t)point->ranks;
    if (!wf_kind_reduces(point->kind) || point->op == WF_MAX || point->op == WF_MIN)
        return 1 + noise % largest;
    if (point->op == WF_PROD)
        return turn == 0 ? 1 + noise % (largest / 2) : turn == 1 ? 2 : 1;
    /* If a narrow type cannot hold a term from every rank, they take turns. */
    uint64_t terms = wf_min((uint64_t)point->ranks, largest / 2);
    return turn < terms ? 1 + noise % (largest / terms) : 0;
}

static double reduction(const struct wf_point *point, unsigned seed, size_t position)
{
    uint64_t result = input(point, seed, 0, position);
    for (int rank = 1; rank < point->ranks; rank++) {
        uint64_t value = input(point, seed, rank, position);
        result = point->op == WF_PROD  ? result * value
                 : point->op == WF_MAX ? wf_max(result, value)
                 : point->op == WF_MIN ? wf_min(result, value)
                                       : result + value;
    }
    return point->op == WF_AVG ? (double)result / point->ranks : (double)result;
}

void wf_pattern_write(const struct wf_point *point, unsigned seed, struct wf_origin origin,
                      size_t count, unsigned char *out)
{
    static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "an element is the low bytes");
    size_t size = wf_type_bytes(point->type);
    for (size_t i = 0; i < count; i++) {
        size_t position = (origin.first + i) % WF_PERIOD;
        uint64_t bits =
            encode(point->type, origin.rank == WF_ALL_RANKS
                                    ? reduction(point, seed, position)
                                    : (double)input(point, seed, origin.rank, position));
        memcpy(out + i * size, &bits, size);
    }
}

uint64_t wf_pattern_tolerance(const struct wf_point *point)
{
    bool rounds = wf_kind_reduces(point->kind) && point->op == WF_AVG &&
                  formats[point->type].exponent_bits && (point->ranks & (point->ranks - 1));
    /* Half a unit for each addition; the scale and the products make up the rest. */
    return rounds ? (uint64_t)point->ranks / 2 + 2 : 0;
}
