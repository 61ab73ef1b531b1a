/* guest.c: running programs' own kernels. */
#include "guest.h"

#include "stub.h"

#define GOLDEN_RATIO 0x9e3779b97f4a7c15 /* for hashing */

static struct list functions;

static CUfunction function_for(const struct kernel *kernel)
{
    EACH (struct CUfunc_st, function, functions)
        if (function->kernel == kernel)
            return function;
    CUfunction function = allocate(sizeof *function);
    function->kernel = kernel;
    list_add(&functions, function);
    return function;
}

int stub_launch(const struct kernel *kernel, unsigned blocks, unsigned threads, void *handle,
                const void *arguments)
{
    CUstream stream = handle;
    CALL(IN_CONTEXT);
    TRY(stream_open(&stream));
    if (!blocks || !threads || threads > STUB_MAX_THREADS)
        return MISUSE(CUDA_ERROR_INVALID_VALUE, "%u blocks of %u threads", blocks, threads);
    stream_enqueue(stream, &(struct action){ .type = KERNEL,
                                             .function = function_for(kernel),
                                             .blocks = blocks,
                                             .threads = threads,
                                             .owned = (void *)arguments,
                                             .owned_bytes = kernel->argument_bytes });
    return CUDA_SUCCESS;
}

struct place *stub_here(void)
{
    return &here;
}

void stub_pause(void)
{
    fiber_pause();
}

/* A poll may take a lock and give it back, and then finds the same two words every time. */
static bool repeats_an_atomic(const void *address)
{
    static uint64_t recent[256];
    const uint64_t *word = (const uint64_t *)((uintptr_t)address & ~(uintptr_t)7);
    uint64_t key = __atomic_load_n(word, __ATOMIC_RELAXED) + (uintptr_t)address * GOLDEN_RATIO;
    uint64_t *slot = &recent[key * GOLDEN_RATIO >> 56], before = *slot;
    *slot = key;
    return key == before;
}

void stub_require(const void *address, size_t alignment, enum stub_access access)
{
    if ((uintptr_t)address % alignment)
        kernel_fault("a misaligned access");
    const struct region *region = region_reached(address, here.gpu);
    here.progressed |= access == STUB_ATOMIC ? !repeats_an_atomic(address) : access == STUB_WRITE;
    if (access != STUB_ATOMIC || region->kind == DEVICE_MEMORY)
        return;
    if (region->kind != MAPPING && !settings.host_atomics)
        kernel_fault("an atomic on host memory");
    if (region->kind == MAPPING && region->physical->gpu != here.gpu && !settings.peer_atomics)
        kernel_fault("an atomic on another GPU's memory");
}
