/* fibers.h: running a kernel on the host, with a fiber for each of its threads.
 *
 * All of this belongs to the one thread that stands for the GPUs, and runs without the lock. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define STUB_MAX_THREADS 1024
#define STUB_SHARED_BYTES (48 << 10)

struct kernel {
    const char *name;
    size_t argument_bytes;
    void (*body)(const void *arguments);
};

/* Makes a kernel known to cuModuleGetFunction. For constructors. */
void kernel_register(const struct kernel *kernel);

/* For the queue. The arguments are borrowed until launch_destroy. */

struct launch *launch_create(const struct kernel *kernel, const void *arguments, unsigned blocks,
                             unsigned threads, int gpu);
/* Runs each thread until it pauses, ends or is stuck at a barrier. True once all have ended. */
bool launch_advance(struct launch *launch, bool *progressed);
void launch_destroy(struct launch *launch);

/* For kernels. */

struct place {
    unsigned thread, threads, block, blocks;
    int gpu;
    void *shared;
    bool progressed; /* something happened that a poll may be waiting for */
};
extern struct place here;

void fiber_pause(void);
/* Barriers. Each returns the OR of what its threads passed. */
uint32_t fiber_meet_block(uint32_t bits);
uint32_t fiber_meet_warp(uint32_t bits);

/* These two report a fault and abort the process. */
__attribute__((noreturn)) void kernel_fault(const char *what);
void region_require(const void *address, int gpu); /* if the GPU cannot reach the address */

#ifdef __cplusplus
}
#endif
