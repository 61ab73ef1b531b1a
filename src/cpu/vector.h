/* cpu/vector.h: one register of WF_VECTOR_BYTES, which the including file defines, and the
 * operators on its lanes. The compiler's vector extensions pick the instructions. */
#pragma once
#include "base/portable.h"

/* name, element */
#define WF_SIGNED_LANES(X) X(i8, int8_t) X(i32, int32_t) X(i64, int64_t)
#define WF_UNSIGNED_LANES(X) X(u8, uint8_t) X(u32, uint32_t) X(u64, uint64_t)
#define WF_FLOAT_LANES(X) X(f32, float) X(f64, double)

#define WF_LANE_TYPE(name, element) \
    typedef element name##_lanes __attribute__((vector_size(WF_VECTOR_BYTES)));
WF_SIGNED_LANES(WF_LANE_TYPE)
WF_UNSIGNED_LANES(WF_LANE_TYPE)
WF_FLOAT_LANES(WF_LANE_TYPE)

/* Just bits: each operator casts it to its own lanes, so one loop serves every type. */
typedef u32_lanes vector;

/* Each lane of `mask` is all ones or all zeros. */
WF_INLINE vector pick(vector mask, vector if_set, vector if_clear)
{
    return (mask & if_set) | (~mask & if_clear);
}

/* Signed lanes use the unsigned ones, which give the same bits and may wrap. */
#define WF_ARITHMETIC(name, element)                         \
    static inline vector add_##name(vector a, vector b)      \
    {                                                        \
        return (vector)((name##_lanes)a + (name##_lanes)b);  \
    }                                                        \
    static inline vector multiply_##name(vector a, vector b) \
    {                                                        \
        return (vector)((name##_lanes)a * (name##_lanes)b);  \
    }
WF_UNSIGNED_LANES(WF_ARITHMETIC)
WF_FLOAT_LANES(WF_ARITHMETIC)

/* No processor divides integer lanes, so that stays a loop and out of line. */
#define WF_INTEGER_OPERATORS(name, element)                                                      \
    static inline vector min_##name(vector a, vector b)                                          \
    {                                                                                            \
        return pick((vector)((name##_lanes)b < (name##_lanes)a), b, a);                          \
    }                                                                                            \
    static inline vector max_##name(vector a, vector b)                                          \
    {                                                                                            \
        return pick((vector)((name##_lanes)b > (name##_lanes)a), b, a);                          \
    }                                                                                            \
    __attribute__((noinline)) static vector divide_##name(vector sum, int divisor, size_t count) \
    {                                                                                            \
        name##_lanes lanes = (name##_lanes)sum;                                                  \
        for (size_t i = 0; i < count; i++)                                                       \
            lanes[i] = (element)(lanes[i] / divisor);                                            \
        return (vector)lanes;                                                                    \
    }
WF_SIGNED_LANES(WF_INTEGER_OPERATORS)
WF_UNSIGNED_LANES(WF_INTEGER_OPERATORS)

/* Equal operands can differ in the sign of zero. Merging their bits puts -0 below +0. */
#define WF_FLOAT_OPERATORS(name, element)                                         \
    static inline vector min_##name(vector a, vector b)                           \
    {                                                                             \
        name##_lanes x = (name##_lanes)a, y = (name##_lanes)b;                    \
        return pick((vector)((y < x) | (x != x)), b, a | (b & (vector)(x == y))); \
    }                                                                             \
    static inline vector max_##name(vector a, vector b)                           \
    {                                                                             \
        name##_lanes x = (name##_lanes)a, y = (name##_lanes)b;                    \
        return pick((vector)((y > x) | (x != x)), b, a & (b | (vector)(x != y))); \
    }                                                                             \
    static inline vector reciprocal_##name(int divisor)                           \
    {                                                                             \
        return (vector)((name##_lanes){ 0 } + 1 / (element)divisor);              \
    }
WF_FLOAT_LANES(WF_FLOAT_OPERATORS)

/* Fills every lane of `bytes` bytes with the low bytes of `bits`. */
WF_INLINE vector repeat(uint64_t bits, unsigned bytes)
{
    uint64_t mask = UINT64_MAX >> (64 - 8 * bytes);
    return (vector)((u64_lanes){ 0 } + (bits & mask) * (UINT64_MAX / mask));
}
