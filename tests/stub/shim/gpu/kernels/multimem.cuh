/* Stands in for src/gpu/kernels/multimem.cuh, which says what each of these means. */
#pragma once
#include "gpu/kernels/numbers.cuh"

#define WF_HAS_MULTIMEM 1

extern "C" int stub_multicast_members(const void *address, void **members); /* see control.h */

/* From the last member to the first, since a switch owes nobody the order of the ranks. */
template <int Type> WF_INLINE Vector wf_multicast_sum(const char *at)
{
    void *members[8];
    Accumulator<Type, Vector> total = {};
    const int count = stub_multicast_members(stub_read(at, sizeof(Vector)), members);
    for (int i = count - 1; i >= 0; i--)
        total.take(*(const Vector *)members[i], i == count - 1, WF_SUM, 1);
    return total.finish(WF_SUM, count);
}

WF_INLINE void wf_multicast_store(char *at, Vector vector)
{
    void *members[8];
    for (int i = stub_multicast_members(stub_written(at, sizeof vector), members); i-- > 0;)
        *(Vector *)members[i] = vector;
}

WF_INLINE void wf_fence_aliases()
{
}
