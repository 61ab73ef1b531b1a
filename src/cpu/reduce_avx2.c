/* cpu/reduce_avx2.c: the reductions with AVX2 and F16C. */
#include "cpu/reduce_levels.h"

#ifdef __x86_64__
#include <immintrin.h>
#include <string.h>

WF_TARGET_BEGIN("avx2,f16c")
#define WF_VECTOR_BYTES 32
#define WF_VECTOR_CONVERTS_F16
#include "cpu/vector.h"

static inline vector widen_f16(vector packed, int part)
{
    __m128i half; /* Copied, not extracted, so that the compiler loads it straight from memory. */
    memcpy(&half, (char *)&packed + part * sizeof half, sizeof half);
    return (vector)_mm256_cvtph_ps(half);
}

static inline vector narrow_f16(vector packed, vector wide, int part)
{
    __m128i half = _mm256_cvtps_ph((__m256)wide, _MM_FROUND_TO_NEAREST_INT);
    return (vector)(part ? _mm256_inserti128_si256((__m256i)packed, half, 1)
                         : _mm256_castsi128_si256(half));
}

#include "cpu/reduce_loops.h"

void wf_reduce_avx2(const struct wf_reduction *reduction)
{
    reduce(reduction);
}
WF_TARGET_END
#endif
