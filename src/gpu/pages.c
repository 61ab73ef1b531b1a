/* gpu/pages.c: pinning memory in blocks, and cutting those into pages. */
#include "gpu/pages.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/portable.h"

#define LEAST_PAGE_BYTES 4096
#define PAGES_AT_ONCE 32
#define BLOCK_BYTES ((size_t)PAGES_AT_ONCE * LEAST_PAGE_BYTES)

struct wf_page_block {
    struct wf_page_block *next;
    struct wf_page pages[PAGES_AT_ONCE];
};

/* The memory is ours and not the driver's, because the control thread goes on reading it after the
 * context has gone. It is shared, so that a fork cannot part it from the pages that the GPU sees.
 */
static enum wf_cause pin_block(void **host, void **device, struct wf_error *err)
{
    *host = mmap(NULL, BLOCK_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (*host == MAP_FAILED)
        return wf_fail_errno(err, "cannot map the status pages");
    if (WF_CU(err, cuMemHostRegister, *host, BLOCK_BYTES, WF_CU_MEMHOSTREGISTER_DEVICEMAP) ==
        WF_OK) {
        if (WF_CU(err, cuMemHostGetDevicePointer, device, *host, 0) == WF_OK)
            return WF_OK;
        WF_CU_CODE(cuMemHostUnregister, *host);
    }
    munmap(*host, BLOCK_BYTES);
    return err->cause;
}

static enum wf_cause add_pages(struct wf_page_pool *pool, size_t bytes, struct wf_error *err)
{
    void *host, *device = NULL;
    struct wf_page_block *block = calloc(1, sizeof *block);
    if (!block)
        return wf_fail_memory(err, "a list of pages");
    if (pin_block(&host, &device, err) != WF_OK) {
        free(block);
        return err->cause;
    }
    for (size_t i = 0; i < BLOCK_BYTES / bytes; i++) {
        block->pages[i] = (struct wf_page){ pool->free_pages, (char *)host + i * bytes,
                                            (char *)device + i * bytes, bytes };
        pool->free_pages = &block->pages[i];
    }
    block->next = pool->blocks;
    pool->blocks = block;
    return WF_OK;
}

enum wf_cause wf_page_take(struct wf_page_pool *pool, size_t bytes, struct wf_page **out,
                           struct wf_error *err)
{
    enum wf_cause cause = WF_OK;
    bytes = wf_round_up(bytes, LEAST_PAGE_BYTES);
    assert(bytes <= BLOCK_BYTES);
    pthread_mutex_lock(&pool->lock);
    struct wf_page **at = &pool->free_pages;
    while (*at && (*at)->bytes != bytes)
        at = &(*at)->next;
    if (!*at && (cause = add_pages(pool, bytes, err)) == WF_OK)
        at = &pool->free_pages;
    if (*at) {
        *out = *at;
        *at = (*out)->next;
        memset((*out)->memory, 0, bytes);
    }
    pthread_mutex_unlock(&pool->lock);
    return cause;
}

void wf_page_return(struct wf_page_pool *pool, struct wf_page *page)
{
    pthread_mutex_lock(&pool->lock);
    page->next = pool->free_pages;
    pool->free_pages = page;
    pthread_mutex_unlock(&pool->lock);
}
