/* gpu/kernels/numbers.cuh: the arithmetic of reductions, which cpu/reduce.h states. */
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <math.h>
#include <string.h>
#include <type_traits>

#include "base/types.h"
#include "gpu/kernels/hardware.cuh"

template <class To, class From> WF_INLINE To bits_as(const From &from)
{
    static_assert(sizeof(To) <= sizeof(From), "takes the low bytes");
    To to;
    memcpy((void *)&to, (const void *)&from, sizeof to);
    return to;
}

/* Stored is the type in memory, and Wide the one in which values are combined. */
template <class StoredType, class WideType> struct Plain {
    using Stored = StoredType;
    using Wide = WideType;
    static WF_DEVICE Wide widen(Stored value)
    {
        return (Wide)value;
    }
    static WF_DEVICE Stored narrow(Wide value)
    {
        return (Stored)value; /* CUDA's small floats round to nearest even, and fp8 saturates. */
    }
};

template <int Type> struct Number;
#define WF_NUMBER(type, Stored, Wide)                            \
    template <> struct Number<WF_##type> : Plain<Stored, Wide> { \
    };
WF_NUMBER(I8, int8_t, int32_t)
WF_NUMBER(U8, uint8_t, uint32_t)
WF_NUMBER(I32, int32_t, int32_t)
WF_NUMBER(U32, uint32_t, uint32_t)
WF_NUMBER(I64, int64_t, int64_t)
WF_NUMBER(U64, uint64_t, uint64_t)
WF_NUMBER(F16, __half, float)
WF_NUMBER(F32, float, float)
WF_NUMBER(F64, double, double)
WF_NUMBER(BF16, __nv_bfloat16, float)
WF_NUMBER(E4M3, __nv_fp8_e4m3, float)
WF_NUMBER(E5M2, __nv_fp8_e5m2, float)

template <class T> WF_INLINE T plus(T a, T b)
{
    if constexpr (std::is_integral_v<T>)
        return (T)((std::make_unsigned_t<T>)a + (std::make_unsigned_t<T>)b);
    else
        return a + b;
}

template <class T> WF_INLINE T times(T a, T b)
{
    if constexpr (std::is_integral_v<T>)
        return (T)((std::make_unsigned_t<T>)a * (std::make_unsigned_t<T>)b);
    else
        return wf_multiply(a, b);
}

template <class T> WF_INLINE T extreme(T a, T b, bool largest)
{
    if constexpr (std::is_integral_v<T>)
        return (b > a) == largest ? b : a;
    else
        return largest ? fmax(a, b) : fmin(a, b);
}

/* Reduces the elements of one Chunk (a Vector, a word, or one element) over several sources. */
template <int Type, class Chunk> struct Accumulator {
    using Stored = typename Number<Type>::Stored;
    using Wide = typename Number<Type>::Wide;
    static constexpr int count = sizeof(Chunk) / sizeof(Stored);
    struct Elements {
        Stored at[count];
    };
    Wide values[count];

    /* `scale` serves sum, avg and premulsum alike. */
    WF_DEVICE void take(const Chunk &chunk, bool first, unsigned op, Wide scale)
    {
        Elements elements = bits_as<Elements>(chunk);
#pragma unroll
        for (int i = 0; i < count; i++) {
            Wide value = Number<Type>::widen(elements.at[i]);
            if (op == WF_MAX || op == WF_MIN)
                values[i] = first ? value : extreme(values[i], value, op == WF_MAX);
            else if (op == WF_PROD)
                values[i] = first ? value : times(values[i], value);
            else
                values[i] = first ? times(value, scale) : plus(values[i], times(value, scale));
        }
    }

    WF_DEVICE Chunk finish(unsigned op, int sources) const
    {
        Elements elements;
#pragma unroll
        for (int i = 0; i < count; i++) {
            elements.at[i] = Number<Type>::narrow(values[i]);
            if constexpr (std::is_integral_v<Wide>)
                if (op == WF_AVG)
                    elements.at[i] = (Stored)((Wide)elements.at[i] / (Wide)sources);
        }
        return bits_as<Chunk>(elements);
    }
};

/* What every source is multiplied by, unless it brings a scalar of its own. */
template <int Type> WF_INLINE typename Number<Type>::Wide common_scale(unsigned op, int sources)
{
    using Wide = typename Number<Type>::Wide;
    return op == WF_AVG && !std::is_integral_v<Wide> ? (Wide)1 / (Wide)sources : (Wide)1;
}

template <int Type> WF_INLINE typename Number<Type>::Wide scalar_value(uint64_t bits)
{
    return Number<Type>::widen(bits_as<typename Number<Type>::Stored>(bits));
}
