/* gpu/engine.h: one rank's standing state on its GPU. Everything here needs the context current. */
#pragma once
#include "base/array.h"
#include "gpu/module.h"
#include "gpu/order.h"
#include "gpu/routed_arguments.h"
#include "link/proxy.h"
#include "memory/buffer.h"
#include "memory/multicast.h"
#include "memory/view.h"

struct wf_gpu_tours;

struct wf_gpu_engine {
    const struct wf_device *device;
    struct wf_gpu_module *module;
    struct wf_page *page;
    struct wf_order order;
    struct wf_gpu_comm comm; /* as the kernels get it */
    uint64_t family;         /* the same for all ranks of one communicator */
    uint64_t first_call;
    uint32_t most_blocks; /* of a launch */

    const struct wf_multicast *multicast; /* borrowed */
    unsigned multicast_kinds;             /* a bit for each collective that may use it */

    /* On one host, only the mapped routes are set. */
    struct wf_gpu_routes routes;
    struct wf_view outside; /* the network's segment */
    struct wf_buffer twin;  /* of that, only with GPUDirect; see net/twin.h */
    uint64_t twin_shift;    /* from an address in `outside` to the same in `twin`, or 0 */
    struct wf_proxy *proxy; /* borrowed; NULL on one host */
    struct wf_gpu_tours *tours;

    struct wf_view stamps; /* pinned; only for a profiler or a trace */

    struct wf_view gates; /* pinned; see gpu/gates.h */
    bool gated;

    /* The first holds the state and an area for uploads. Later ones are
     * larger areas; an old one stays, since a graph may use it. */
    WF_ARRAY(struct wf_buffer) buffers;
    char *upload_area;
    size_t upload_bytes;
};

/* `engine` starts as zeros, and needs wf_gpu_engine_destroy even after an error. `device` must
 * outlive it. */
enum wf_cause wf_gpu_engine_create(struct wf_gpu_engine *engine, const struct wf_device *device,
                                   int ranks, const struct wf_settings *settings,
                                   struct wf_error *err);

/* For a context that is gone: forgets all that wf_gpu_engine_destroy would give to the driver. */
void wf_gpu_engine_abandon(struct wf_gpu_engine *engine);

/* Only when it is idle and has no graphs. */
void wf_gpu_engine_destroy(struct wf_gpu_engine *engine);

/* Clears this rank's segment, and has a kernel make a test write into each that is mapped. Waits
 * for both. `mapped` and `places` are as in struct wf_gpu_routes. */
enum wf_cause wf_gpu_engine_attach(struct wf_gpu_engine *engine, const struct wf_mesh *mesh,
                                   char *mapped, const int *places, uint64_t family,
                                   struct wf_error *err);

/* Once all ranks have attached: an error if the test write of one of them has not arrived. */
enum wf_cause wf_gpu_engine_verify(struct wf_gpu_engine *engine, struct wf_error *err);

/* Between hosts, once it has attached for good. The first makes `outside`, which starts with a
 * struct wf_queue_area, and the routes through it. The second completes those. */
enum wf_cause wf_gpu_engine_open_routes(struct wf_gpu_engine *engine, struct wf_error *err);
void wf_gpu_engine_use_queues(struct wf_gpu_engine *engine, int queues, uint32_t slots);

/* Between those two: has the routes lead to the slots in `twin`. */
void wf_gpu_engine_use_twin(struct wf_gpu_engine *engine);

/* The mesh in which the messages of a team with that layout land. */
struct wf_mesh wf_gpu_engine_landing(const struct wf_gpu_engine *engine, int member,
                                     const struct wf_layout *layout);

/* Makes `stamps`, with room for so many. */
enum wf_cause wf_gpu_engine_open_stamps(struct wf_gpu_engine *engine, size_t count,
                                        struct wf_error *err);

#define WF_GPU_READ_BYTES (WF_MAX_GPU_RANKS * sizeof(uint64_t))

/* Copies at most so many bytes from the GPU, and waits for that. One thread at a time. */
enum wf_cause wf_gpu_engine_read(struct wf_gpu_engine *engine, void *to, const void *from,
                                 size_t bytes, struct wf_error *err);

/* Reads the number of the first collective that has not ended, while kernels run. One thread at a
 * time; it waits for a copy. */
enum wf_cause wf_gpu_engine_read_call(struct wf_gpu_engine *engine, uint64_t *call,
                                      struct wf_error *err);

/* Makes the area for uploads at least `bytes` long. */
enum wf_cause wf_gpu_engine_reserve(struct wf_gpu_engine *engine, size_t bytes,
                                    struct wf_error *err);

/* Memory that lasts as long as the engine. Only before the first launch. */
enum wf_cause wf_gpu_engine_take(struct wf_gpu_engine *engine, size_t bytes, void **out,
                                 struct wf_error *err);
