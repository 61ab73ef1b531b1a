/* fuzz/fuzz.h: what a fuzz target needs.
 *
 * Each NAME.c of this folder is one target, which may use any layer up to comm. Valid examples of
 * its input may go in seeds/NAME/. `.ci/run fuzz` builds and runs them all. */
#pragma once
#include <assert.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Returns 0. It asserts whatever must hold for every input. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

/* The input with a NUL after it. The caller frees it. */
static inline char *fuzz_text(const uint8_t *data, size_t bytes)
{
    char *text = calloc(bytes + 1, 1);
    assert(text);
    return memcpy(text, data, bytes);
}
