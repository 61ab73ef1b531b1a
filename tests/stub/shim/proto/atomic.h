/* Wraps the host side of src/proto/atomic.h, to fault where a GPU would: at an address that is
 * misaligned, or that was never made reachable from this GPU. */
#pragma once
#include_next "proto/atomic.h"

#include "fibers.h"

template <class T> static inline T *stub_read(T *at, size_t alignment)
{
    if ((uintptr_t)at % alignment)
        kernel_fault("a misaligned access");
    region_require(at, here.gpu);
    return at;
}

template <class T> static inline T *stub_written(T *at, size_t alignment)
{
    here.progressed = true;
    return stub_read(at, alignment);
}

#define wf_load_relaxed(at) wf_load_relaxed(stub_read(at, 8))
#define wf_load_acquire(at) wf_load_acquire(stub_read(at, 8))
#define wf_load_pair(at) wf_load_pair(stub_read(at, 16))
#define wf_store_relaxed(at, ...) wf_store_relaxed(stub_written(at, 8), __VA_ARGS__)
#define wf_fetch_increment(at) wf_fetch_increment(stub_written(at, 8))
#define wf_publish(at, ...) wf_publish(stub_written(at, 8), __VA_ARGS__)
#define wf_store_pair(at, ...) wf_store_pair(stub_written(at, 16), __VA_ARGS__)
