/* base/array.h: arrays that grow. */
#pragma once
#include <stdlib.h>

#include "base/portable.h"

#define WF_ARRAY(type)          \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

/* Returns `items`, moved if need be. It is unchanged, and so is *capacity, if memory runs out. */
static inline void *wf_array_grow(void *items, size_t *capacity, size_t needed, size_t item_bytes)
{
    size_t larger = wf_max(needed, 2 * *capacity);
    void *moved = reallocarray(items, larger, item_bytes);
    if (!moved)
        return items;
    *capacity = larger;
    return moved;
}

/* Makes room for `more` items after the last. False if out of memory. */
#define WF_ARRAY_RESERVE(array, more)                                                         \
    ((array).count + (more) <= (array).capacity ||                                            \
     ((array).items = wf_array_grow((array).items, &(array).capacity, (array).count + (more), \
                                    sizeof *(array).items),                                   \
      (array).count + (more) <= (array).capacity))
