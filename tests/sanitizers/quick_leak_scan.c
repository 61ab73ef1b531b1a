/* quick_leak_scan.c: part of every program under AddressSanitizer.
 *
 * At the exit, the search for leaks reads all static data. The sanitizers have megabytes of their
 * own that were never touched, and mapping those at once saves thousands of page faults. */
#include <link.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#endif

static int map_static_data(struct dl_phdr_info *object, size_t bytes, void *unused)
{
    (void)bytes, (void)unused;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *part = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + part->p_vaddr, lead = start % getpagesize();
        if (part->p_type == PT_LOAD && part->p_flags & PF_W)
            madvise((void *)(start - lead), lead + part->p_memsz, MADV_POPULATE_READ);
    }
    return 0;
}

static void before_the_search(void)
{
    dl_iterate_phdr(map_static_data, NULL);
}

/* The sanitizer's handler is older, and so runs later. */
__attribute__((constructor)) static void prepare(void)
{
    atexit(before_the_search);
}
