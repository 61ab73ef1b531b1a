/* api/openshmem/setup.c: start, end, queries and the symmetric heap. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/openshmem/api.h"
#include "comm/init.h"
#include "shmem/ending.h"
#include "shmem/info.h"
#include "shmem/life.h"
#include "shmem/memory.h"
#include "shmem/reach.h"
#include "weft.h"

static int inits; /* that no finalize has matched */
static int thread_level;
static bool finalizes_at_exit; /* as start_pes promises */
static int exit_status = -1;

/* Kept after finalize, since programs commonly print them in their last words. */
static int latest_me, latest_count;

void wf_shmem_refuse_null(const char *call, const char *name)
{
    wf_end_job(call, NULL, "%s is NULL", name);
}

static void note_exit(int status, void *unused)
{
    (void)unused;
    exit_status = status & 0xff;
}

/* After the program's exit handlers, which may yet finalize. A PE that fails just dies. */
__attribute__((destructor)) static void finalize_at_exit(void)
{
    if (exit_status == 0)
        wf_pe_stop_at_exit(finalizes_at_exit);
}

static void introduce(const struct wf_settings *settings)
{
    if (settings->shmem_version[0] || settings->shmem_info[0])
        printf("%s %s, OpenSHMEM %d.%d\n", SHMEM_VENDOR_STRING, WEFT_VERSION, SHMEM_MAJOR_VERSION,
               SHMEM_MINOR_VERSION);
    if (settings->shmem_info[0])
        wf_pe_print_settings("SHMEM_");
    fflush(stdout);
}

static bool start(int level)
{
    static bool hooked;
    struct wf_settings settings;
    struct wf_error err;
    if (wf_pe.count > 0) {
        inits++;
        return true;
    }
    if (wf_settings_adopt(&settings, &err) != WF_OK) {
        wf_log_error(WF_LOG_ALWAYS, -1, &err);
        return false;
    }
    if (wf_pe_start(&settings, level != SHMEM_THREAD_SINGLE, &err) != WF_OK)
        return false;
    hooked = hooked || on_exit(note_exit, NULL) == 0;
    inits = 1;
    thread_level = level;
    latest_me = wf_pe.me;
    latest_count = wf_pe.count;
    if (wf_pe.me == 0)
        introduce(&settings);
    wf_log(settings.shmem_debug[0] ? WF_LOG_ALWAYS : WF_LOG_INFO, wf_pe.me,
           "PE %d of %d: the heap is at %p, and %zu KiB of global variables are symmetric",
           wf_pe.me, wf_pe.count, (void *)wf_pe.regions[WF_HEAP_REGION].local,
           (size_t)(wf_pe.regions[WF_STATIC_REGION].view.stride / WF_KIB));
    return true;
}

API(void, init, void)
{
    if (!start(SHMEM_THREAD_SINGLE))
        exit(EXIT_FAILURE);
}

API(int, init_thread, int requested, int *provided)
{
    wf_shmem_require_pointer(CALL, provided, "provided");
    if (requested < SHMEM_THREAD_SINGLE || requested > SHMEM_THREAD_MULTIPLE)
        wf_end_job(CALL, "use one of the SHMEM_THREAD_ constants", "requested is %d", requested);
    if (!start(requested))
        return -1;
    *provided = thread_level;
    return 0;
}

ENTRY(void, start_pes, int npes)
{
    (void)npes;
    if (wf_pe.count == 0)
        pshmem_init();
    finalizes_at_exit = true;
}

API(void, finalize, void)
{
    if (latest_count == 0)
        wf_require_pe(CALL);
    if (wf_pe.count > 0 && --inits == 0)
        wf_pe_stop(CALL);
}

API(void, global_exit, int status)
{
    wf_exit_all(status);
}

API(void, query_thread, int *provided)
{
    wf_require_pe(CALL);
    wf_shmem_require_pointer(CALL, provided, "provided");
    *provided = thread_level;
}

#define LATEST(name, value)      \
    ENTRY(int, name, void)       \
    {                            \
        if (latest_count == 0)   \
            wf_require_pe(CALL); \
        return value;            \
    }
LATEST(shmem_my_pe, latest_me)
LATEST(shmem_n_pes, latest_count)
LATEST(_my_pe, latest_me)      /* NOLINT(bugprone-reserved-identifier) */
LATEST(_num_pes, latest_count) /* NOLINT(bugprone-reserved-identifier) */

API(int, pe_accessible, int pe)
{
    wf_require_pe(CALL);
    return pe >= 0 && pe < wf_pe.count;
}

API(int, addr_accessible, const void *addr, int pe)
{
    return wf_reach_is_possible(CALL, addr, pe);
}

API(void *, ptr, const void *dest, int pe)
{
    return wf_reach_pointer(CALL, dest, pe);
}

API(void, info_get_version, int *major, int *minor)
{
    wf_shmem_require_pointer(CALL, major, "major");
    wf_shmem_require_pointer(CALL, minor, "minor");
    *major = SHMEM_MAJOR_VERSION;
    *minor = SHMEM_MINOR_VERSION;
}

API(void, info_get_name, char *name)
{
    wf_shmem_require_pointer(CALL, name, "name");
    memcpy(name, SHMEM_VENDOR_STRING, sizeof SHMEM_VENDOR_STRING);
}

/* The standard has it do nothing: it is there for a profiler to replace. */
API(void, pcontrol, int level, ...)
{
    (void)level;
}

#define HEAP_CALLS(allocate, align, resize, release)                \
    ENTRY(void *, allocate, size_t size)                            \
    {                                                               \
        return wf_symmetric_allocate(CALL, size, 1, false);         \
    }                                                               \
    ENTRY(void *, align, size_t alignment, size_t size)             \
    {                                                               \
        return wf_symmetric_allocate(CALL, size, alignment, false); \
    }                                                               \
    ENTRY(void *, resize, void *ptr, size_t size)                   \
    {                                                               \
        return wf_symmetric_resize(CALL, ptr, size);                \
    }                                                               \
    ENTRY(void, release, void *ptr)                                 \
    {                                                               \
        wf_symmetric_free(CALL, ptr);                               \
    }
HEAP_CALLS(shmem_malloc, shmem_align, shmem_realloc, shmem_free)
HEAP_CALLS(shmalloc, shmemalign, shrealloc, shfree)

API(void *, malloc_with_hints, size_t size, long hints)
{
    (void)hints; /* All of the heap suits atomics and signals. */
    return wf_symmetric_allocate(CALL, size, 1, false);
}

API(void *, calloc, size_t count, size_t size)
{
    return wf_symmetric_allocate(CALL, wf_array_bytes(count, size), 1, true);
}
