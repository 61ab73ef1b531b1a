/* nvshmem/launch.h: loading the library's kernels, and launching one. All needs the context
 * current. */
#pragma once
#include "nvshmem/job.h"
#include "nvshmem/kernels/arguments.h"

/* Where a call runs. */
struct wf_nv_place {
    const char *call;
    wf_cu_stream stream;
    bool on_host; /* and then `stream` is ignored */
    bool waits;   /* for its end */
};

/* The second also follows a start that failed, or none. */
enum wf_cause wf_nv_launch_start(struct wf_error *err);
void wf_nv_launch_stop(void);

enum wf_nv_kernel {
    WF_NV_TRANSFER,
    WF_NV_ERRAND,
    WF_NV_COLLECTIVE,
    WF_NV_SUM_F32,
    WF_NV_SUM_F16,
    WF_NV_SUM_BF16,
    WF_NV_KERNEL_COUNT
};

/* Pinned: for results, and for memory that the GPU cannot reach. */
#define WF_NV_BOUNCE_BYTES WF_MIB
extern struct wf_view wf_nv_bounce;

wf_cu_stream wf_nv_stream_of(struct wf_nv_place place);

/* For a kernel that moves so many bytes. A thread takes 8 of them. */
uint32_t wf_nv_blocks_for(uint64_t bytes);
uint32_t wf_nv_threads_for(uint64_t bytes);

/* Fills in the state, which comes first in every kernel's `arguments`. */
void wf_nv_launch(struct wf_nv_place place, enum wf_nv_kernel kernel, uint32_t blocks,
                  uint32_t threads, struct weft_nvshmem_state *arguments);

/* Waits for the place's stream. */
void wf_nv_await(struct wf_nv_place place);

/* Ends a call that wf_nv_enter has opened, after that wait if the place `waits`. */
void wf_nv_finish(struct wf_nv_place place, struct wf_cu_scope *scope);
