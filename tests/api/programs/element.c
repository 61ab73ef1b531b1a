/* programs/element.c: the reference arithmetic. It shares no code with the library: floats are
 * taken apart by their format's description, and combined as doubles that are rounded after each
 * step. */
#include "programs/element.h"

#include <math.h>
#include <string.h>

static const struct format {
    const char *name;
    int bits;
    bool is_signed;
    int fraction_bits, bias; /* 0 for integers */
    uint64_t largest;        /* the pattern of the largest finite value */
    bool has_infinity;
} formats[ncclNumTypes] = {
    [ncclInt8] = { "int8", 8, true, 0, 0, 0, false },
    [ncclUint8] = { "uint8", 8, false, 0, 0, 0, false },
    [ncclInt32] = { "int32", 32, true, 0, 0, 0, false },
    [ncclUint32] = { "uint32", 32, false, 0, 0, 0, false },
    [ncclInt64] = { "int64", 64, true, 0, 0, 0, false },
    [ncclUint64] = { "uint64", 64, false, 0, 0, 0, false },
    [ncclFloat16] = { "float16", 16, true, 10, 15, 0x7bff, true },
    [ncclFloat32] = { "float32", 32, true, 23, 127, 0x7f7fffff, true },
    [ncclFloat64] = { "float64", 64, true, 52, 1023, 0x7fefffffffffffff, true },
    [ncclBfloat16] = { "bfloat16", 16, true, 7, 127, 0x7f7f, true },
    [ncclFloat8e4m3] = { "float8e4m3", 8, true, 3, 7, 0x7e, false },
    [ncclFloat8e5m2] = { "float8e5m2", 8, true, 2, 15, 0x7b, true },
};

union number {
    uint64_t bits;
    double value;
};

const char *element_name(ncclDataType_t type)
{
    return formats[type].name;
}

size_t element_bytes(ncclDataType_t type)
{
    return (size_t)formats[type].bits / 8;
}

uint64_t element_load(ncclDataType_t type, const void *array, size_t index)
{
    uint64_t bits = 0;
    memcpy(&bits, (const char *)array + index * element_bytes(type), element_bytes(type));
    return bits;
}

void element_store(ncclDataType_t type, void *array, size_t index, uint64_t bits)
{
    switch (formats[type].bits) {
    case 8:
        ((uint8_t *)array)[index] = (uint8_t)bits;
        break;
    case 16:
        ((uint16_t *)array)[index] = (uint16_t)bits;
        break;
    case 32:
        ((uint32_t *)array)[index] = (uint32_t)bits;
        break;
    default:
        ((uint64_t *)array)[index] = bits;
    }
}

static uint64_t sign_bit(const struct format *format)
{
    return (uint64_t)1 << (format->bits - 1);
}

static uint64_t wrap(const struct format *format, uint64_t bits)
{
    return bits & (2 * sign_bit(format) - 1);
}

uint64_t element_make(ncclDataType_t type, uint64_t random, bool wild)
{
    const struct format *format = &formats[type];
    if (!format->bias) /* Odd numbers keep a long product from wrapping to zero. */
        return wrap(format, wild ? random : random | 1);
    uint64_t sign = random >> 63 ? sign_bit(format) : 0;
    uint64_t fraction = random & (((uint64_t)1 << format->fraction_bits) - 1);
    uint64_t exponent = (uint64_t)format->bias - 2 + (random >> 52 & 3);
    switch (wild ? random >> 54 & 15 : 15) {
    case 0:
        return sign;
    case 1:
    case 2:
        return sign | fraction;
    case 3:
        return sign | format->largest;
    case 4:
        return sign | (format->largest + 1);
    case 5:
        return sign | (format->largest + 1) | fraction;
    case 6:
    case 7:
        return wrap(format, mix(random, 0));
    default:
        return sign | exponent << format->fraction_bits | fraction;
    }
}

static double power_of_two(int exponent)
{
    return (union number){ .bits = (uint64_t)(exponent + 1023) << 52 }.value;
}

static double decode(const struct format *format, uint64_t bits)
{
    if (format->bits == 64)
        return (union number){ .bits = bits }.value;
    uint64_t size = bits & (sign_bit(format) - 1), one = (uint64_t)1 << format->fraction_bits;
    int field = (int)(size >> format->fraction_bits);
    int64_t units = (int64_t)(field ? one | (size & (one - 1)) : size);
    double value =
        (double)units * power_of_two((field ? field : 1) - format->bias - format->fraction_bits);
    if (size > format->largest)
        value = format->has_infinity && size == format->largest + 1 ? INFINITY : NAN;
    return copysign(value, (union number){ .bits = bits << (64 - format->bits) }.value);
}

/* To nearest, ties to even. Eight-bit formats saturate. */
static uint64_t encode(const struct format *format, double value)
{
    if (format->bits == 64)
        return (union number){ .value = value }.bits;
    if (isnan(value))
        return sign_bit(format) - 1;
    uint64_t size = UINT64_MAX;
    if (!isinf(value)) {
        int lowest = 1 - format->bias;
        int exponent = (int)((union number){ .value = fabs(value) }.bits >> 52) - 1023;
        if (exponent < lowest)
            exponent = lowest;
        double units = rint(fabs(value) * power_of_two(format->fraction_bits - exponent));
        size = ((uint64_t)(exponent - lowest) << format->fraction_bits) + (uint64_t)units;
    }
    if (size > format->largest)
        size = format->largest + (format->bits > 8);
    return size | (signbit(value) ? sign_bit(format) : 0);
}

/* A double has over twice a float's precision, so a sum or product rounded twice is still right. */
static double round_wide(const struct format *format, double value)
{
    return format->bits == 64 ? value : (double)(float)value;
}

static double combine_floats(int op, double a, double b)
{
    if (op == ncclMax)
        return isnan(a) || b > a ? b : a;
    if (op == ncclMin)
        return isnan(a) || b < a ? b : a;
    return op == ncclProd ? a * b : a + b;
}

static uint64_t reduce_floats(const struct format *format, int op, const uint64_t *inputs,
                              const uint64_t *scalars, int count, int ranks)
{
    double result = 0;
    for (int rank = 0; rank < count; rank++) {
        double input = decode(format, inputs[rank]);
        if (op == ncclAvg)
            input = round_wide(format, input * round_wide(format, 1.0 / ranks));
        else if (op >= PREMUL_HOST)
            input = round_wide(format, input * decode(format, scalars[rank]));
        result = rank ? round_wide(format, combine_floats(op, result, input)) : input;
    }
    return encode(format, result);
}

static uint64_t reduce_across_hosts(const struct format *format, int op, const uint64_t *inputs,
                                    const uint64_t *scalars, const struct order *order)
{
    uint64_t sums[MAX_RANKS], own[MAX_RANKS], own_scalars[MAX_RANKS];
    int count = order->hosts;
    for (int host = 0; host < count; host++) {
        int size = 0;
        for (int rank = 0; rank < order->ranks; rank++) {
            own[size] = inputs[rank];
            own_scalars[size] = scalars[rank];
            size += order->host_of[rank] == host;
        }
        sums[host] = reduce_floats(format, op, own, own_scalars, size, order->ranks);
    }
    op = op >= ncclAvg ? ncclSum : op;
    for (int teams; count > 1; count = teams) {
        teams = (count + order->radix - 1) / order->radix;
        for (int team = 0, first = 0, end; team < teams; team++, first = end) {
            for (end = first; end < count && end * teams / count == team;)
                end++;
            sums[team] = reduce_floats(format, op, sums + first, scalars, end - first, 0);
        }
    }
    return sums[0];
}

static uint64_t combine_integers(const struct format *format, int op, uint64_t a, uint64_t b)
{
    uint64_t flip = format->is_signed ? sign_bit(format) : 0;
    if (op == ncclMax || op == ncclMin)
        return ((a ^ flip) < (b ^ flip)) == (op == ncclMax) ? b : a;
    return wrap(format, op == ncclProd ? a * b : a + b);
}

static uint64_t reduce_integers(const struct format *format, int op, const uint64_t *inputs,
                                const uint64_t *scalars, int ranks)
{
    uint64_t result = 0;
    for (int rank = 0; rank < ranks; rank++) {
        uint64_t input = wrap(format, inputs[rank] * (op >= PREMUL_HOST ? scalars[rank] : 1));
        result = rank ? combine_integers(format, op, result, input) : input;
    }
    if (op != ncclAvg)
        return result;
    if (format->is_signed && result & sign_bit(format))
        return wrap(format, -(wrap(format, -result) / (uint64_t)ranks));
    return result / (uint64_t)ranks;
}

uint64_t element_reduce(ncclDataType_t type, int op, const uint64_t *inputs,
                        const uint64_t *scalars, const struct order *order)
{
    const struct format *format = &formats[type];
    int ranks = order->ranks;
    if (ranks == 1 && op < PREMUL_HOST) /* a copy, so not even saturated */
        return inputs[0];
    if (!format->bias)
        return reduce_integers(format, op, inputs, scalars, ranks);
    return order->hosts > 1 ? reduce_across_hosts(format, op, inputs, scalars, order)
                            : reduce_floats(format, op, inputs, scalars, ranks, ranks);
}

bool element_matches(ncclDataType_t type, int op, uint64_t expected, uint64_t got)
{
    const struct format *format = &formats[type];
    if (expected == got || !format->bias)
        return expected == got;
    double a = decode(format, expected), b = decode(format, got);
    return (isnan(a) && isnan(b)) || (a == b && (op == ncclMin || op == ncclMax));
}
