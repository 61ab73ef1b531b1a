/* shmem/pool.c: the lists of live and spare objects. */
#include "shmem/pool.h"

#include <stdlib.h>
#include <string.h>

/* So many handles are remembered as stale before the memory of one is used again. */
#define QUARANTINE 64

void *wf_pool_take(struct wf_pool *pool)
{
    struct wf_pooled *object = pool->oldest_spare;
    if (pool->spare_count > QUARANTINE) {
        pool->oldest_spare = object->next;
        pool->spare_count--;
        memset(object, 0, pool->bytes);
    } else if (!(object = calloc(1, pool->bytes))) {
        return NULL;
    }
    *object = (struct wf_pooled){ pool, pool->live, &pool->live };
    if (pool->live)
        pool->live->link = &object->next;
    pool->live = object;
    return object;
}

void wf_pool_give(struct wf_pool *pool, struct wf_pooled *object)
{
    *object->link = object->next;
    if (object->next)
        object->next->link = object->link;
    *object = (struct wf_pooled){ 0 };
    *(pool->spare_count++ > 0 ? &pool->latest_spare->next : &pool->oldest_spare) = object;
    pool->latest_spare = object;
}
