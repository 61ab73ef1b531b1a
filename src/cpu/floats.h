/* cpu/floats.h: a vector of 16-bit or 8-bit floats to and from float32.
 *
 * Such a vector widens into two or four, its parts. The first element goes to the first part, and
 * the rest is each format's own affair; taking the same field of each 32-bit lane needs no shuffle.
 * narrow_* adds one part to `packed`, which starts as zeros. With WF_VECTOR_CONVERTS_F16 the
 * including file brings its own widen_f16 and narrow_f16. */
#pragma once
#include "cpu/vector.h"

#define WF_F32_MANTISSA_BITS 23
#define WF_F32_BIAS 127
#define WF_F32_INFINITY 0x7f800000

/* The last two fields are codes without the sign. */
struct small_float {
    int bits, mantissa_bits, bias;
    int32_t first_special; /* the lowest that is not finite */
    int32_t overflow;      /* what a value that is too large becomes */
};

WF_INLINE vector power_of_two(int exponent)
{
    return repeat((uint32_t)(exponent + WF_F32_BIAS) << WF_F32_MANTISSA_BITS, sizeof(float));
}

WF_INLINE vector below(vector magnitude, int32_t limit)
{
    return (vector)((i32_lanes)magnitude < limit);
}

/* Neither direction computes with a subnormal float32, which is slow and may be flushed to zero. */
WF_INLINE vector widen_small(vector packed, int part, struct small_float format)
{
    vector code = packed >> part * format.bits;
    uint32_t sign_bit = 1u << (format.bits - 1);
    vector magnitude = code & (sign_bit - 1);
    vector moved = magnitude << (WF_F32_MANTISSA_BITS - format.mantissa_bits);
    vector normal = moved + power_of_two(-format.bias);
    vector subnormal =
        multiply_f32((vector) __builtin_convertvector((i32_lanes)magnitude, f32_lanes),
                     power_of_two(1 - format.bias - format.mantissa_bits));
    vector wide = pick(below(magnitude, 1 << format.mantissa_bits), subnormal, normal);
    wide = pick(below(magnitude, format.first_special), wide, moved | WF_F32_INFINITY);
    return wide | (code & sign_bit) << (32 - format.bits);
}

/* Adds what makes dropping the low `bits` round to nearest even. */
WF_INLINE vector round_off(vector value, int bits)
{
    return value + ((1u << (bits - 1)) - 1) + (value >> bits & 1);
}

WF_INLINE vector narrow_small(vector wide, int part, struct small_float format)
{
    int dropped = WF_F32_MANTISSA_BITS - format.mantissa_bits;
    uint32_t sign_bit = 1u << (format.bits - 1);
    vector magnitude = wide & INT32_MAX;
    vector normal = round_off(magnitude - power_of_two(-format.bias), dropped) >> dropped;
    normal = min_i32(normal, repeat((uint32_t)format.overflow, sizeof(float)));
    /* The last bit of `anchor` is worth the least subnormal, so the addition does the rounding. */
    vector anchor = power_of_two(1 - format.bias + dropped);
    vector subnormal = add_f32(magnitude, anchor) - anchor;
    int32_t least_normal = (WF_F32_BIAS + 1 - format.bias) << WF_F32_MANTISSA_BITS;
    vector code = pick(below(magnitude, least_normal), subnormal, normal);
    code |= ~below(magnitude, WF_F32_INFINITY + 1) & (sign_bit - 1); /* All ones is a NaN. */
    return (code | (wide >> (32 - format.bits) & sign_bit)) << part * format.bits;
}

#define WF_SMALL_FLOAT(name, ...)                                                      \
    static inline vector widen_##name(vector packed, int part)                         \
    {                                                                                  \
        return widen_small(packed, part, (struct small_float){ __VA_ARGS__ });         \
    }                                                                                  \
    static inline vector narrow_##name(vector packed, vector wide, int part)           \
    {                                                                                  \
        return packed | narrow_small(wide, part, (struct small_float){ __VA_ARGS__ }); \
    }
WF_SMALL_FLOAT(e4m3, 8, 3, 7, 0x7f, 0x7e)
WF_SMALL_FLOAT(e5m2, 8, 2, 15, 0x7c, 0x7b)
#ifndef WF_VECTOR_CONVERTS_F16
WF_SMALL_FLOAT(f16, 16, 10, 15, 0x7c00, 0x7c00)
#endif

static inline vector widen_bf16(vector packed, int part)
{
    return part ? packed & 0xffff0000 : packed << 16;
}

/* A NaN needs no care here. It came from a bfloat16 or is the processor's default one, so its low
 * half is zero and nothing carries. */
static inline vector narrow_bf16(vector packed, vector wide, int part)
{
    return packed | (part ? round_off(wide, 16) & 0xffff0000 : round_off(wide, 16) >> 16);
}
