/* driver/witness.h: which driver call a rank is inside, for the thread that must speak for it. */
#pragma once
#include <stdint.h>

/* Both members are only ever touched atomically. */
struct wf_witness {
    const char *call; /* NULL between calls */
    uint64_t calls;   /* tells one long call from many short ones */
};

/* Has this thread's driver calls noted in `witness`, or with NULL, nowhere. Returns the one before.
 */
struct wf_witness *wf_witness_set(struct wf_witness *witness);

/* Around a call. `function` lasts for ever, and `code` is passed through. */
void wf_witness_begin(const char *function);
int wf_witness_end(int code);
