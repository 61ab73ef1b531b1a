/* shmem/statics.c: finding the executable's variables, and moving them into shared memory. */
#include "shmem/statics.h"

#include <link.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "memory/allocator.h"
#include "shmem/arena.h"

#define MAX_RANGES (WF_MAX_REGIONS - WF_STATIC_REGION)
#define SHARING "sharing the global variables"

/* Whole pages, counted from where the executable was loaded. Ranges that are unused are empty. */
struct layout {
    struct range {
        uint64_t offset, bytes;
    } ranges[MAX_RANGES];
};

static struct dl_phdr_info executable;
static struct layout layout;
static uint64_t total_bytes; /* the segment holds the ranges one after another */
static int segment_fd = -1;
static struct wf_view view;
static _Thread_local char *snapshot; /* during a fork */

static int take_first(struct dl_phdr_info *object, size_t bytes, void *unused)
{
    (void)bytes, (void)unused;
    executable = (struct dl_phdr_info){ .dlpi_addr = object->dlpi_addr,
                                        .dlpi_phdr = object->dlpi_phdr,
                                        .dlpi_phnum = object->dlpi_phnum };
    return 1;
}

static char *address_of(uint64_t offset)
{
    return (char *)(executable.dlpi_addr + offset);
}

/* Where the variables of a loaded segment start: after what the loader has made read-only. */
static uint64_t writable_from(const ElfW(Phdr) * load)
{
    uint64_t from = load->p_vaddr, end = from + load->p_memsz;
    for (int i = 0; i < executable.dlpi_phnum; i++) {
        const ElfW(Phdr) *relro = &executable.dlpi_phdr[i];
        if (relro->p_type == PT_GNU_RELRO && relro->p_vaddr >= load->p_vaddr &&
            relro->p_vaddr < end)
            from = wf_min(relro->p_vaddr + relro->p_memsz, end);
    }
    return load->p_flags & PF_W ? from : end;
}

static enum wf_cause find_layout(struct wf_error *err)
{
    uint64_t page = wf_arena_page_bytes();
    int count = 0;
    dl_iterate_phdr(take_first, NULL);
    total_bytes = 0;
    for (int i = 0; i < executable.dlpi_phnum; i++) {
        const ElfW(Phdr) *load = &executable.dlpi_phdr[i];
        uint64_t from = writable_from(load), end = load->p_vaddr + load->p_memsz;
        if (load->p_type != PT_LOAD || from == end)
            continue;
        if (count == MAX_RANGES)
            return wf_fail(err, WF_USAGE, WF_THIS_RANK, "link it with the usual script",
                           "the executable has more than %d writable segments", MAX_RANGES);
        from -= from % page;
        layout.ranges[count] = (struct range){ from, wf_round_up(end, page) - from };
        total_bytes += layout.ranges[count++].bytes;
    }
    return WF_OK;
}

/* `to` holds zeros. Not memcpy, which a sanitizer would stop at the gaps between variables. */
__attribute__((no_sanitize("address", "thread"))) static void copy_variables(char *to)
{
    for (const struct range *range = layout.ranges; range < layout.ranges + MAX_RANGES; range++) {
        const uint64_t *words = (const uint64_t *)address_of(range->offset);
        for (uint64_t i = 0; i < range->bytes / sizeof *words; i++)
            if (words[i])
                ((uint64_t *)to)[i] = words[i];
        to += range->bytes;
    }
}

/* Moves the mapping at `from` over the variables. A plain system call, since a sanitizer's wrapper
 * would write to variables that have been copied. */
static bool replace_variables(char *from)
{
    for (const struct range *range = layout.ranges; range < layout.ranges + MAX_RANGES; range++) {
        if (range->bytes > 0 &&
            syscall(SYS_mremap, from, range->bytes, range->bytes, MREMAP_MAYMOVE | MREMAP_FIXED,
                    address_of(range->offset)) == -1)
            return false;
        from += range->bytes;
    }
    return true;
}

/* Before the fork, because the parent goes on writing after it. */
static void take_snapshot(void)
{
    if (segment_fd < 0)
        return;
    snapshot = mmap(NULL, total_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (snapshot != MAP_FAILED)
        copy_variables(snapshot);
}

static void drop_snapshot(void)
{
    if (snapshot && snapshot != MAP_FAILED)
        munmap(snapshot, total_bytes);
    snapshot = NULL;
}

static void adopt_snapshot(void)
{
    static const char message[] = "weft: no memory for a forked child's global variables\n";
    if (!snapshot)
        return;
    if (snapshot == MAP_FAILED || !replace_variables(snapshot)) {
        /* It would go on to change its parent's. */
        syscall(SYS_write, STDERR_FILENO, message, sizeof message - 1);
        _exit(1);
    }
    close(segment_fd);
    segment_fd = -1;
    snapshot = NULL;
}

/* At load, so that the program's own handlers run before the copy and after the move. */
__attribute__((constructor)) static void watch_fork(void)
{
    pthread_atfork(take_snapshot, drop_snapshot, adopt_snapshot);
}

static enum wf_cause move_variables(struct wf_error *err)
{
    sigset_t all, before;
    int fd;
    WF_TRY(find_layout(err));
    WF_TRY(wf_segment_create(NULL, total_bytes, &fd, err));
    char *copy = mmap(NULL, total_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    if (copy != MAP_FAILED)
        copy_variables(copy);
    if (copy != MAP_FAILED && replace_variables(copy))
        segment_fd = fd;
    else
        wf_fail_errno(err, "cannot move the global variables into shared memory");
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (segment_fd >= 0)
        return WF_OK;
    close(fd);
    return err->cause;
}

static enum wf_cause map_peers(const int *fds, struct wf_error *err)
{
    WF_TRY(wf_view_create(&view, NULL, wf_pe.mapped, total_bytes, err));
    for (int slot = 0; slot < view.count; slot++)
        WF_TRY(wf_view_map(&view, NULL, slot, fds[wf_pe.mapped_pes[slot]], total_bytes, err));
    madvise(view.base, (uint64_t)view.count * view.stride, MADV_DONTDUMP);
    char *at = view.base;
    for (int i = 0; i < MAX_RANGES; at += layout.ranges[i++].bytes)
        wf_pe_set_region(WF_STATIC_REGION + i,
                         (struct wf_region){ address_of(layout.ranges[i].offset),
                                             layout.ranges[i].bytes,
                                             { at, view.stride } });
    return WF_OK;
}

enum wf_cause wf_statics_share(struct wf_error *err)
{
    int count = wf_pe.comm->ranks, fds[WF_MAX_RANKS];
    struct layout *layouts = calloc((size_t)count, sizeof *layouts);
    if (!layouts)
        return wf_fail_memory(err, "the table of PEs");
    enum wf_cause cause = segment_fd < 0 ? move_variables(err) : WF_OK;
    struct wf_share share = { SHARING, &layout, layouts, sizeof layout, segment_fd, fds };
    cause = wf_session_gather(wf_pe.comm->session, cause, &share, err);
    if (cause == WF_OK) {
        bool alike = memcmp(layouts, layouts + 1, (size_t)(count - 1) * sizeof *layouts) == 0;
        cause = alike ? map_peers(fds, err) : WF_OK;
        wf_close_all(fds, count);
    }
    free(layouts);
    return cause;
}

void wf_statics_unshare(void)
{
    wf_view_destroy(&view);
}

bool wf_statics_are_constant(const void *start, uint64_t bytes)
{
    for (int i = 0; view.base && i < executable.dlpi_phnum; i++) {
        const ElfW(Phdr) *load = &executable.dlpi_phdr[i];
        if (load->p_type == PT_LOAD &&
            wf_range_holds(address_of(load->p_vaddr), writable_from(load) - load->p_vaddr, start,
                           bytes))
            return true;
    }
    return false;
}
