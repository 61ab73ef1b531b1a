/* fibers.c: the threads of a block take turns, and switch only at polls and barriers. */
#include "guest.h"
#include "stub.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define WARP 32
#define STACK_BYTES ((32 << 10) + 192) /* The odd part spreads the stacks over the cache. */
#define SAVED_REGISTERS 6
#define NAMED_BARRIERS 16
#define VARIABLES 16

void fiber_switch(void **save, void *resume);

struct fiber {
    void *stack_pointer;
    struct fiber *next; /* in the queue that it is in */
    uint64_t outcome;   /* of its last barrier */
};

struct fiber_queue {
    struct fiber *first, *last;
};

struct barrier {
    struct fiber_queue waiting;
    unsigned arrived;
    uint32_t mask; /* of the lanes that it is for, while some wait */
    uint64_t bits;
};

struct block {
    _Alignas(16) char shared[STUB_SHARED_BYTES];
    char *stacks;
    struct fiber fibers[STUB_MAX_THREADS];
    struct fiber_queue runnable, paused;
    struct barrier named[NAMED_BARRIERS]; /* The first is the whole block's. */
    struct barrier lanes[STUB_MAX_THREADS / WARP][WARP / 2];
    struct variable {
        const void *key;
        size_t at;
    } variables[VARIABLES];
    size_t shared_bytes;
    unsigned alive;
};

struct launch {
    const struct kernel *kernel;
    const void *arguments;
    unsigned threads;
    int gpu;
    struct list blocks;
};

struct place here;

static struct list spare_blocks; /* Their stacks are warm. */
static const struct launch *running_launch;
static struct block *running_block;
static void *scheduler_stack;
static _Thread_local bool in_kernel;

bool stub_in_kernel(void)
{
    return in_kernel;
}

static void enqueue(struct fiber_queue *queue, struct fiber *fiber)
{
    fiber->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = fiber;
    queue->last = fiber;
}

void kernel_fault(const char *what)
{
    report_misuse("%s in %s, block %u, thread %u", what, running_launch->kernel->name, here.block,
                  here.thread);
    abort();
}

/* Goes on with the block's next runnable fiber, or with the scheduler if there is none. */
static void switch_away(void **save)
{
    struct fiber *next = running_block->runnable.first;
    if (!next) {
        fiber_switch(save, scheduler_stack);
        return;
    }
    running_block->runnable.first = next->next;
    if (next->next) /* Its stack has long left the cache. */
        for (int line = 0; line < 3; line++)
            __builtin_prefetch((char *)next->next->stack_pointer + 64 * line);
    here.thread = (unsigned)(next - running_block->fibers);
    if (save != &next->stack_pointer)
        fiber_switch(save, next->stack_pointer);
}

static void fiber_main(void)
{
    void *never_resumed;
    running_launch->kernel->body(running_launch->arguments);
    running_block->alive--;
    here.progressed = true;
    switch_away(&never_resumed);
}

void fiber_pause(void)
{
    struct fiber *fiber = &running_block->fibers[here.thread];
    enqueue(&running_block->paused, fiber);
    switch_away(&fiber->stack_pointer);
}

static uint64_t meet(struct barrier *barrier, unsigned members, uint64_t bits)
{
    struct fiber *fiber = &running_block->fibers[here.thread];
    barrier->bits |= bits;
    if (++barrier->arrived < members) {
        enqueue(&barrier->waiting, fiber);
        switch_away(&fiber->stack_pointer);
        return fiber->outcome;
    }
    bits = barrier->bits;
    for (struct fiber *other = barrier->waiting.first, *next; other; other = next) {
        next = other->next;
        other->outcome = bits;
        enqueue(&running_block->runnable, other);
    }
    *barrier = (struct barrier){ 0 };
    return bits;
}

uint32_t fiber_meet_block(uint32_t bits)
{
    here.progressed = true;
    return (uint32_t)meet(running_block->named, here.threads, bits);
}

uint32_t fiber_meet_warp(uint32_t bits)
{
    return (uint32_t)stub_meet_lanes(UINT32_MAX, bits);
}

uint64_t stub_meet_warps(unsigned barrier, unsigned threads, uint64_t bits)
{
    if (barrier >= NAMED_BARRIERS)
        kernel_fault("a barrier that does not exist");
    return meet(&running_block->named[barrier], threads, bits);
}

uint64_t stub_meet_lanes(uint32_t mask, uint64_t bits)
{
    struct barrier *all = running_block->lanes[here.thread / WARP], *chosen = NULL;
    if (!(mask >> here.thread % WARP & 1))
        kernel_fault("a mask of lanes without the caller's");
    if (!(mask & (mask - 1)))
        return bits;
    for (struct barrier *barrier = all; barrier < all + WARP / 2; barrier++) {
        if (barrier->mask == mask || (!barrier->mask && !chosen))
            chosen = barrier;
        if (barrier->mask == mask)
            break;
    }
    if (!chosen)
        kernel_fault("more sets of lanes than the stub can follow");
    chosen->mask = mask;
    return meet(chosen, mask == UINT32_MAX ? WARP : (unsigned)__builtin_popcount(mask), bits);
}

void *stub_shared(const void *key, size_t bytes)
{
    struct block *block = running_block;
    struct variable *variable = block->variables, *end = variable + VARIABLES;
    while (variable < end && variable->key && variable->key != key)
        variable++;
    if (variable == end || (!variable->key && block->shared_bytes + bytes > STUB_SHARED_BYTES))
        kernel_fault("too much shared memory");
    if (!variable->key) {
        *variable = (struct variable){ key, block->shared_bytes };
        block->shared_bytes += (bytes + 15) / 16 * 16;
    }
    return block->shared + variable->at;
}

static struct block *block_take(void)
{
    if (spare_blocks.count)
        return spare_blocks.items[--spare_blocks.count];
    struct block *block = allocate(sizeof *block);
    size_t bytes = (size_t)STUB_MAX_THREADS * STACK_BYTES;
    block->stacks = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (block->stacks == MAP_FAILED)
        abort();
    madvise(block->stacks, bytes, MADV_NOHUGEPAGE);
    return block;
}

static void block_start(struct block *block, unsigned threads, bool backwards)
{
    memset(block->shared, 0xa5, sizeof block->shared);
    memset(block->variables, 0, sizeof block->variables);
    block->shared_bytes = 0;
    block->alive = threads;
    for (unsigned i = 0; i < threads; i++) {
        unsigned thread = backwards ? threads - 1 - i : i;
        uintptr_t *top = (uintptr_t *)(block->stacks + (size_t)(thread + 1) * STACK_BYTES);
        top[-1] = 0; /* fiber_main's own return address */
        top[-2] = (uintptr_t)fiber_main;
        block->fibers[thread].stack_pointer = top - 2 - SAVED_REGISTERS;
        enqueue(&block->paused, &block->fibers[thread]);
    }
}

/* The order of threads differs between launches, so that a missing barrier has a chance to show. */
struct launch *launch_create(const struct kernel *kernel, const void *arguments, unsigned blocks,
                             unsigned threads, int gpu)
{
    static unsigned launches;
    struct launch *launch = allocate(sizeof *launch);
    *launch = (struct launch){ kernel, arguments, threads, gpu, { 0 } };
    launches++;
    for (unsigned i = 0; i < blocks; i++) {
        struct block *block = block_take();
        block_start(block, threads, __builtin_parity(launches + i));
        list_add(&launch->blocks, block);
    }
    return launch;
}

static void block_advance(struct block *block)
{
    running_block = block;
    here.shared = block->shared;
    block->runnable = block->paused;
    block->paused.first = NULL;
    in_kernel = true;
    switch_away(&scheduler_stack);
    in_kernel = false;
    if (block->alive && !block->paused.first)
        kernel_fault("a barrier that some threads never reach");
}

bool launch_advance(struct launch *launch, bool *progressed)
{
    bool ended = true;
    running_launch = launch;
    here = (struct place){ .threads = launch->threads,
                           .blocks = (unsigned)launch->blocks.count,
                           .gpu = launch->gpu };
    EACH (struct block, block, launch->blocks) {
        if (block->alive)
            block_advance(block);
        ended &= !block->alive;
        here.block++;
    }
    *progressed |= here.progressed;
    return ended;
}

void launch_destroy(struct launch *launch)
{
    EACH (struct block, block, launch->blocks)
        list_add(&spare_blocks, block);
    list_clear(&launch->blocks);
    free(launch);
}
