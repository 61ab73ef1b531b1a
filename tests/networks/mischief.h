/* mischief.h: what the test plugin and the fussy libfabric share. Only under their locks. */
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A rule of the interface, which the caller must keep. */
#define RULE(condition)                                                       \
    do {                                                                      \
        if (!(condition)) {                                                   \
            fprintf(stderr, "broken rule in %s: %s\n", __func__, #condition); \
            abort();                                                          \
        }                                                                     \
    } while (0)

static inline bool one_in(unsigned count)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (state >> 33) % count == 0;
}

/* Whether TEST_MISCHIEF is `name`, or "name:N" and this is at least the Nth time of asking. */
static inline bool is_due(const char *name)
{
    static long times;
    const char *chosen = getenv("TEST_MISCHIEF");
    size_t length = strlen(name);
    if (!chosen || strncmp(chosen, name, length) != 0)
        return false;
    return !chosen[length] ||
           (chosen[length] == ':' && ++times >= strtol(chosen + length + 1, NULL, 10));
}
