/* list.c: growing arrays of pointers. */
#include "stub.h"

#include <stdlib.h>
#include <string.h>

void *allocate(size_t bytes)
{
    void *memory = calloc(1, bytes ? bytes : 1);
    if (!memory)
        abort();
    return memory;
}

void *duplicate(const void *from, size_t bytes)
{
    return from ? memcpy(allocate(bytes), from, bytes) : NULL;
}

bool list_has(const struct list *list, const void *item)
{
    EACH (void, other, *list)
        if (other == item)
            return true;
    return false;
}

void list_add(struct list *list, void *item)
{
    bool may_be_full = (list->count & (list->count - 1)) == 0;
    if (may_be_full)
        list->items = realloc(list->items, (2 * list->count + 1) * sizeof item);
    if (!list->items)
        abort();
    list->items[list->count++] = item;
}

void list_merge(struct list *list, void *const *items, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!list_has(list, items[i]))
            list_add(list, items[i]);
}

bool list_remove(struct list *list, const void *item)
{
    for (size_t i = 0; i < list->count; i++) {
        if (list->items[i] != item)
            continue;
        list->count--;
        memmove(&list->items[i], &list->items[i + 1], (list->count - i) * sizeof item);
        return true;
    }
    return false;
}

void list_clear(struct list *list)
{
    free(list->items);
    *list = (struct list){ 0 };
}
