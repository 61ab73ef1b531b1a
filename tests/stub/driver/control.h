/* control.h: what the stub driver exports to test programs, beside CUDA's entry points. */
#pragma once
#include <cuda.h>
#include <stdbool.h>

/* Makes the `nth` driver call from now fail, whatever its thread, counting from 1; 0 cancels that.
 * Calls that only undo something, such as cuMemFree or cuCtxPopCurrent, are not counted. */
void stub_fail_call(long nth);

/* The function that was last made to fail, or NULL. */
const char *stub_failed_call(void);

/* How many things this process holds that it must give back, modules and contexts aside. */
long stub_held(void);

/* ncclCommDestroy leaves a slow free to a thread of its own, and on a busy machine any is slow.
 * This gives such threads some seconds to end. */
void stub_await_frees(void);

/* The depth of the calling thread's context stack, and its top. Counts as no driver call. */
int stub_context_depth(CUcontext *top);

/* Part of a device reset: the context loses its plain and pinned memory, and gets a new id. Its
 * streams and events stay. */
void stub_reset_context(CUcontext context);

/* Fills `members`, which has room for 8, with the addresses that a multicast address stands for in
 * this process, and returns their count. They are plain pointers, good to the end of the address's
 * 2 MiB granule. A member that has since unbound its memory, or exited, is left out. Any thread may
 * call it, and so may kernels. It ends the process if the address is not mapped and bound. */
int stub_multicast_members(const void *address, void **members);

/* How often this process has called that. */
long stub_multicast_accesses(void);

/* For the stand-in verbs. The second gives the addresses through which an adapter reaches a range
 * of GPU memory, or NULL. `dma_buf` is -1, or a descriptor in which the range is at `offset`. */
bool stub_is_gpu_memory(const void *address);
void *stub_map_for_adapter(const void *base, size_t bytes, int dma_buf, uint64_t offset);
void stub_unmap_for_adapter(const void *base, size_t bytes, void *view);

/* Holds up this thread's next call of `function` while `run` runs. */
void stub_before_call(const char *function, void (*run)(void *), void *argument);

/* Likewise the next call of any thread. */
void stub_before_any_call(const char *function, void (*run)(void *), void *argument);
