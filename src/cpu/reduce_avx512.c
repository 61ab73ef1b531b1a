/* cpu/reduce_avx512.c: the reductions with AVX-512. */
#include "cpu/reduce_levels.h"

#ifdef __x86_64__
#include <immintrin.h>
#include <string.h>

WF_TARGET_BEGIN("avx512f,avx512bw,avx512dq,avx512vl")
#define WF_VECTOR_BYTES 64
#define WF_VECTOR_CONVERTS_F16
#include "cpu/vector.h"

static inline vector widen_f16(vector packed, int part)
{
    __m256i half; /* Copied, not extracted, so that the compiler loads it straight from memory. */
    memcpy(&half, (char *)&packed + part * sizeof half, sizeof half);
    return (vector)_mm512_cvtph_ps(half);
}

static inline vector narrow_f16(vector packed, vector wide, int part)
{
    __m256i half = _mm512_cvtps_ph((__m512)wide, _MM_FROUND_TO_NEAREST_INT);
    return (vector)(part ? _mm512_inserti64x4((__m512i)packed, half, 1)
                         : _mm512_castsi256_si512(half));
}

#include "cpu/reduce_loops.h"

void wf_reduce_avx512(const struct wf_reduction *reduction)
{
    reduce(reduction);
}
WF_TARGET_END
#endif
