/* fakes/state.h: the fake libraries answer from the files of $NODE/state, which nodes.py writes. */
#pragma once
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "node/tree.h"

#define FREEZE (-2)
#define CRASH (-3)

/* The number in the file "KEY.GPU", or else in "KEY", or else 0. */
static inline int state(const char *key, int gpu)
{
    const char *node = getenv("NODE");
    if (!node)
        abort();
    int64_t value = wf_tree_number(node, "/state/%s.%d", key, gpu);
    if (value == -1)
        value = wf_tree_number(node, "/state/%s", key);
    if (value == FREEZE)
        for (;;)
            pause();
    if (value == CRASH)
        raise(SIGKILL);
    return value == -1 ? 0 : (int)value;
}
