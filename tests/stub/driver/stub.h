/* stub.h: a stand-in for libcuda.so.1 with eight devices, and what its files share.
 *
 * It is scaffolding for testing logic and call sequences, and it proves no kernel: it runs the
 * kernels' source as host code, with none of a GPU's memory model, residency limits or speed.
 *
 * Where the real driver's behaviour is undefined or merely allowed, the stub takes the harshest
 * reading, and reports the call as misuse. stub.py lists the settings and reads the report.
 * One lock guards everything; the functions declared here expect it held. */
#pragma once
#define __CUDA_API_VERSION_INTERNAL /* Declares every entry point under its exact symbol. */
#include <cuda.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "control.h"
#include "fibers.h"

#define STUB_GPUS 8
#define STUB_GRANULARITY_BYTES ((size_t)2 << 20)

#define TRY(call)                   \
    do {                            \
        CUresult failure_ = (call); \
        if (failure_)               \
            return failure_;        \
    } while (0)

/* list.c */

struct list {
    void **items;
    size_t count;
};

#define EACH(type, item, list)                                \
    for (type * item, **item##_at = (type **)(list).items;    \
         item##_at != (type **)(list).items + (list).count && \
         (item = *item##_at, (void)item, true);               \
         item##_at++)

void *allocate(size_t bytes); /* zeroed; never fails */
void *duplicate(const void *from, size_t bytes);
bool list_has(const struct list *list, const void *item);
void list_add(struct list *list, void *item);
void list_merge(struct list *list, void *const *items, size_t count); /* leaves out duplicates */
bool list_remove(struct list *list, const void *item);
void list_clear(struct list *list);

/* settings.c. A "gpu" is a place in the machine, 0 to 7; a CUdevice is an ordinal of this process.
 */

struct settings {
    int gpus[STUB_GPUS], device_count; /* by ordinal */
    int architecture, multiprocessors;
    int mps; /* -1: the driver will not say */
    size_t memory_bytes;
    bool vmm, imports_hidden, fabric, imex, multicast, peer_atomics, host_atomics;
    bool rdma, dma_buf, orders_rdma;
    int multicast_misses;                                               /* a gpu, or -1 */
    bool no_peer[STUB_GPUS][STUB_GPUS], discards[STUB_GPUS][STUB_GPUS]; /* [accessor][owner] */
};
extern struct settings settings;

long setting_number(const char *name, long fallback);
void settings_read(void);

/* report.c */

enum kind {
    CONTEXT = 1,
    STREAM,
    EVENT,
    MODULE,
    FUNCTION,
    GRAPH,
    NODE,
    GRAPH_EXEC,
    USER_OBJECT,
    MEMORY_HANDLE,
    DEVICE_MEMORY,
    HOST_MEMORY,
    REGISTRATION,
    RESERVATION,
    MAPPING,
    BINDING,
    ADAPTER_VIEW,
    KIND_COUNT
};

/* Starts everything that has a handle. Objects are never freed, so a stale handle is recognised. */
struct object {
    enum kind kind;
    bool alive;
    unsigned long long id;
    CUcontext context;
};

void *object_create(enum kind kind, size_t bytes, CUcontext context);
void object_destroy(void *object);
CUresult object_check(const void *object, enum kind kind);
const char *kind_name(enum kind kind);
void leaks_count(enum kind kind, int change);

void report(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* For a call that no correct program makes. MISUSE also gives `code`, to be returned. */
void report_misuse(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define MISUSE(code, ...) (report_misuse(__VA_ARGS__), (code))

/* call.c */

enum call_traits {
    ANY_TIME = 1,   /* works before cuInit */
    IN_CONTEXT = 2, /* needs a current context */
    UNSAFE = 4,     /* forbidden during a capture, unless the thread's mode is relaxed */
    UNDOES = 8,     /* has no way to recover from failing, so only fails when asked by name */
    WAITS = 16, /* calls call_inject itself, after its wait: an error means that the work is over */
};

extern pthread_mutex_t big_lock;
extern bool initialised;
extern _Thread_local bool in_callback;
extern _Thread_local const char *current_call;

CUresult call_enter(const char *function, unsigned traits);
CUresult call_inject(const char *function, unsigned traits);
void call_leave(const CUresult *entered);

/* Opens every entry point: holds the lock until it returns, checks `traits`, injects faults. */
#define CALL(traits)                                                                      \
    __attribute__((cleanup(call_leave))) CUresult entered = call_enter(__func__, traits); \
    TRY(entered)

/* device.c, context.c */

struct CUctx_st {
    struct object object;
    int gpu;
    CUdevice device;
    unsigned retains; /* of a primary context */
    struct list streams;
    CUstream legacy;
    size_t stack_bytes; /* 0 until it is set */
};

CUresult device_check(CUdevice device);
CUcontext context_current(void);

/* queue.c: all asynchronous work of the process, as one graph of dependencies. */

enum action_type { NOTHING, KERNEL, COPY, FILL, WAIT, CALLBACK };

struct action {
    enum action_type type;
    CUcontext context;
    void *to;
    const void *from;
    size_t bytes;            /* to copy or fill */
    uint32_t pattern, width; /* of a fill; a wait is for `pattern` at `from` */
    void *owned;             /* a kernel's arguments, or a staged copy's source */
    size_t owned_bytes;
    CUfunction function;
    unsigned blocks, threads;
    CUhostFn callback; /* takes `to` */
};

struct operation {
    struct action action;
    unsigned references, blockers;
    struct list followers;
    struct launch *launch;
    bool done;
    uint64_t done_ns;
};

/* Copies the action. It starts once operation_submit is called and all it follows is done.
 * The queue holds a reference until then; keep one of your own with operation_assign. */
struct operation *operation_create(const struct action *action);
void operation_follow(struct operation *operation, struct operation *earlier);
void operation_submit(struct operation *operation);
void operation_assign(struct operation **slot, struct operation *operation);
void operation_wait(struct operation *operation); /* drops the lock meanwhile; NULL is done */
/* The same for all that is now queued in the context. */
void queue_drain(CUcontext context);

/* stream.c, event.c */

struct CUstream_st {
    struct object object;
    bool blocking, built_in;
    pid_t thread; /* of a per-thread stream */
    struct operation *last;
    struct capture *capture;
    struct list frontier; /* the nodes that the next captured one will follow */
};

struct CUevent_st {
    struct object object;
    bool timed;
    struct operation *recorded;
    struct capture *capture; /* if it was last recorded in one */
    struct list frontier;
};

CUstream stream_create(CUcontext context, bool blocking, bool built_in);
/* Checks a handle, and replaces the special ones by the streams that they stand for. */
CUresult stream_resolve(CUstream *stream);
/* The same, for a call that puts work on the stream. */
CUresult stream_open(CUstream *stream);
/* The same, for a call that cannot be captured. */
CUresult stream_open_uncaptured(CUstream *stream);
/* The capture that a use of the legacy stream would have to wait for, or NULL. */
struct capture *stream_implicit_capture(CUstream stream);
void stream_append(CUstream stream, struct operation *operation);
/* Queues the action on an opened stream, or captures it. */
void stream_enqueue(CUstream stream, const struct action *action);

/* capture.c, graph.c */

struct capture {
    unsigned long long id;
    CUgraph graph;
    CUstream origin;
    struct list streams;
    CUstreamCaptureMode mode;
    pthread_t thread;
    bool invalid, ended;
};

struct CUgraphNode_st {
    struct object object;
    CUgraph graph;
    struct action action;
    CUevent waits, records;
    struct list dependencies;
    bool visited;
    CUgraphNode copy;            /* during an instantiation */
    struct operation *operation; /* during a launch */
};

struct CUgraph_st {
    struct object object;
    struct list nodes;
    struct list user_objects; /* one entry a reference */
    struct capture capture;   /* that made it, if any */
};

CUresult capture_check_unsafe_call(void);
/* Misuse that also invalidates the capture. */
CUresult capture_break(struct capture *capture, CUresult code, const char *why);
void capture_join(struct capture *capture, CUstream stream);
/* Adds a node at the stream's frontier, and makes it the frontier. */
CUgraphNode capture_add(CUstream stream, const struct action *action);

CUgraph graph_create(void);
void graph_destroy(CUgraph graph);
CUgraphNode graph_add(CUgraph graph, const struct action *action, const struct list *dependencies);
CUresult graph_check_nodes(CUgraph graph, const CUgraphNode *nodes, size_t count);
/* Appends to *order the unvisited ancestors of `node` and then itself, marking them visited. */
void graph_visit(CUgraphNode node, struct list *order);
void graph_forget_visits(CUgraph graph);

void user_objects_share(struct list *to, const struct list *from);
/* Drops the references in the list, once `after` is done. */
void user_objects_drop(struct list *objects, struct operation *after);

/* region.c, virtual.c */

#define TEAM_OF_GPUS STUB_GPUS /* as the gpu of a multicast object */

/* Memory, or a multicast object. */
struct physical {
    struct object object; /* alive while a handle, a mapping or a binding is */
    int fd, gpu;
    size_t bytes;
    unsigned handles, mappings; /* the latter counts bindings too */
    unsigned handle_types;      /* as which it may be exported */
    ino_t inode;                /* if this process made the memory, else 0 */
    bool imported, rdma_capable;
    unsigned adapter_views;
    struct team *team; /* NULL for memory */
    struct shadow *shadows;
};

struct region {
    enum kind kind; /* from DEVICE_MEMORY on */
    char *base;
    size_t bytes;
    CUcontext context;
    unsigned reachable_by;     /* a bit for each gpu */
    struct physical *physical; /* of a mapping */
};

/* As region_require, and so without the lock. The result lasts until the next call. */
const struct region *region_reached(const void *address, int gpu);
struct region *region_add(const struct region *region);
void region_remove(struct region *region);
void region_grant(struct region *region, unsigned reachable_by);
/* The region that holds `address`; reservations are found only by asking for that kind. 0: any. */
struct region *region_of_context(CUcontext context, enum kind kind);
struct region *region_find(const void *address, enum kind kind);
struct region *region_overlapping(const void *base, size_t bytes, enum kind kind);
bool region_reachable(const void *base, size_t bytes, int gpu);

CUresult memory_charge(int gpu, size_t bytes);
void memory_refund(int gpu, size_t bytes);
void memory_spoil(void *base, size_t bytes);
CUdevice physical_device(const struct physical *physical); /* -1 if this process cannot see it */

CUresult check_granular(uintptr_t address, size_t bytes);
int memory_file_create(int gpu, size_t bytes); /* -1 on failure */
/* Takes the descriptor, whatever the outcome. */
CUresult physical_create(CUmemGenericAllocationHandle *handle, int fd, int gpu, bool ours);
CUresult physical_check(const struct physical *physical);
void physical_collect(struct physical *physical);

/* dma.c */

void dma_start(void);
void dma_admit_thread(void); /* for the one that stands for the GPUs */

/* multicast.c */

bool team_open(struct physical *object); /* from its descriptor, whose size it has as `bytes` */
void team_close(struct physical *object);
bool team_has(const struct team *team, int gpu);
void team_await(const struct team *team); /* until all are added; drops the lock meanwhile */

/* module.c */

struct CUfunc_st {
    struct object object;
    CUmodule module;
    const struct kernel *kernel;
};
