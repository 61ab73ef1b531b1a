/* driver/witness.c: noting driver calls. It reads no clock, since launches pass through here. */
#include "driver/witness.h"

#include <stddef.h>

static _Thread_local struct wf_witness *current;

struct wf_witness *wf_witness_set(struct wf_witness *witness)
{
    struct wf_witness *before = current;
    current = witness;
    return before;
}

void wf_witness_begin(const char *function)
{
    struct wf_witness *witness = current;
    if (!witness)
        return;
    uint64_t calls = __atomic_load_n(&witness->calls, __ATOMIC_RELAXED);
    __atomic_store_n(&witness->calls, calls + 1, __ATOMIC_RELAXED);
    __atomic_store_n(&witness->call, function, __ATOMIC_RELAXED);
}

int wf_witness_end(int code)
{
    if (current)
        __atomic_store_n(&current->call, NULL, __ATOMIC_RELAXED);
    return code;
}
