/* net/pages.c: anonymous mappings. */
#include "net/pages.h"

#include <sys/mman.h>

/* Older kernels let a fork part pinned pages from their addresses. */
void *wf_pages_create(size_t bytes)
{
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return NULL;
    madvise(pages, bytes, MADV_DONTFORK);
    return pages;
}

void wf_pages_destroy(void *pages, size_t bytes)
{
    if (pages)
        munmap(pages, bytes);
}
