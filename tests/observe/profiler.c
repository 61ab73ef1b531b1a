/* profiler.c: a profiler of the interface's version VERSION, whose handles are numbers.
 *
 * PROFILER_MASK is its mask, and PROFILER_LATER that from its first collective on. PROFILER=no-init
 * makes its init fail, and PROFILER=no-handles has it decline every event. */
#include <stdatomic.h>

#include "plugin.h"

#if VERSION == 1
typedef uint8_t word;
#define WORD "%d"
#else
typedef const char *word;
#define WORD "'%s'"
#endif

struct collective {
#if VERSION < 4
    const char *comm_name;
    uint64_t comm_id;
#endif
    uint64_t sequence;
    word function;
    const void *in;
    void *out;
    size_t count;
    int root;
    word type;
#if VERSION == 1
    uint32_t op;
#endif
#if VERSION < 3
    size_t traffic;
#endif
    uint8_t channels, warps;
    word algorithm, protocol;
#if VERSION > 4
    void *group;
#endif
};

struct transfer {
#if VERSION < 4
    const char *comm_name;
    uint64_t comm_id;
#endif
    word function;
    void *buffer;
    word type;
    size_t count;
    int peer;
    uint8_t channels;
    void *group;
};

struct event {
#if VERSION < 5
    uint8_t type;
#else
    uint64_t type;
#endif
    void *parent;
    int rank;
    union {
        struct collective collective;
        struct transfer transfer;
        struct {
            uint8_t number;
            uint64_t ns;
        } channel;
        struct {
            bool captured;
            int depth;
        } group_api;
        struct {
            const char *function;
            size_t count;
            const char *type;
            int root;
            void *stream;
            bool captured;
        } collective_api;
        struct {
            const char *function;
            size_t count;
            const char *type;
            void *stream;
            bool captured;
        } transfer_api;
        void *launch_stream;
    };
};

static _Atomic(int *) mask;
static atomic_uintptr_t handles;

#define NUMBER(pointer) ((unsigned long)(uintptr_t)(pointer))
#define DETAIL(...) snprintf(text + strlen(text), 512 - strlen(text), __VA_ARGS__)

static void set_mask(const char *variable)
{
    const char *text = getenv(variable);
    if (text)
        __atomic_store_n(atomic_load(&mask), (int)strtol(text, NULL, 0), __ATOMIC_RELAXED);
}

static void describe_collective(const struct collective *it, char *text)
{
    DETAIL(", 'function': " WORD ", 'datatype': " WORD ", 'algorithm': " WORD ", 'protocol': " WORD,
           it->function, it->type, it->algorithm, it->protocol);
    DETAIL(", 'sequence': %" PRIu64 ", 'count': %zu, 'root': %d, 'channels': %d, 'warps': %d",
           it->sequence, it->count, it->root, it->channels, it->warps);
    DETAIL(", 'buffers': [%lu, %lu]", NUMBER(it->in), NUMBER(it->out));
#if VERSION < 3
    DETAIL(", 'traffic': %zu", it->traffic);
#endif
#if VERSION < 4
    DETAIL(", 'name': '%s', 'id': %" PRIu64, it->comm_name ? it->comm_name : "", it->comm_id);
#elif VERSION > 4
    DETAIL(", 'group': %lu", NUMBER(it->group));
#endif
    set_mask("PROFILER_LATER");
}

static void describe_transfer(const struct transfer *it, char *text)
{
    DETAIL(", 'function': " WORD ", 'datatype': " WORD ", 'count': %zu, 'peer': %d, 'buffer': %lu",
           it->function, it->type, it->count, it->peer, NUMBER(it->buffer));
#if VERSION < 4
    DETAIL(", 'name': '%s', 'id': %" PRIu64, it->comm_name ? it->comm_name : "", it->comm_id);
#else
    DETAIL(", 'channels': %d", it->channels);
#endif
#if VERSION > 4
    DETAIL(", 'group': %lu", NUMBER(it->group));
#endif
}

static const char *describe(const struct event *event, char *text)
{
    switch (event->type + 0UL) {
    case 1 << 0:
        return "group";
    case 1 << 1:
        describe_collective(&event->collective, text);
        return "collective";
    case 1 << 2:
        describe_transfer(&event->transfer, text);
        return "transfer";
    case 1 << 6:
        DETAIL(", 'channel': %d, 'ns': %" PRIu64, event->channel.number,
               VERSION > 3 ? event->channel.ns : 0);
        return "channel";
#if VERSION > 4
    case 1 << 8:
        DETAIL(", 'depth': %d, 'captured': %d", event->group_api.depth, event->group_api.captured);
        return "group_api";
    case 1 << 9:
        DETAIL(", 'function': '%s', 'count': %zu, 'datatype': '%s', 'root': %d, 'stream': %lu, "
               "'captured': %d",
               event->collective_api.function, event->collective_api.count,
               event->collective_api.type, event->collective_api.root,
               NUMBER(event->collective_api.stream), event->collective_api.captured);
        return "collective_api";
    case 1 << 10:
        DETAIL(", 'function': '%s', 'count': %zu, 'datatype': '%s', 'stream': %lu, 'captured': %d",
               event->transfer_api.function, event->transfer_api.count, event->transfer_api.type,
               NUMBER(event->transfer_api.stream), event->transfer_api.captured);
        return "transfer_api";
    case 1 << 11:
        DETAIL(", 'stream': %lu", NUMBER(event->launch_stream));
        return "launch";
#endif
    default:
        abort();
    }
}

static int start_event(void *context, void **handle, struct event *event)
{
    char text[512] = "";
    const char *type = describe(event, text);
    uintptr_t number = is_set("PROFILER", "no-handles") ? 0 : ++handles;
    *handle = (void *)number; /* NOLINT(performance-no-int-to-ptr) */
    record("{'call': 'start', 'type': '%s', 'handle': %lu, 'parent': %lu, 'rank': %d, "
           "'context': %lu%s}",
           type, NUMBER(*handle), NUMBER(event->parent), event->rank, *(unsigned long *)context,
           text);
    return 0;
}

static int stop_event(void *handle)
{
    record("{'call': 'stop', 'handle': %lu}", NUMBER(handle));
    return 0;
}

static int note_state(void *handle, int state, const uint64_t *ns)
{
    record("{'call': 'state', 'handle': %lu, 'state': %d, 'ns': %" PRIu64 "}", NUMBER(handle),
           state, *ns);
    return 0;
}

static int finalize(void *context)
{
    record("{'call': 'finalize', 'context': %lu}", *(unsigned long *)context);
    free(context);
    return 0;
}

/* As real plugins do, it sets the mask only for the first communicator. */
static int start(void **context, int *its_mask, const char *facts)
{
    if (is_set("PROFILER", "no-init"))
        return INTERNAL_ERROR;
    if (!atomic_exchange(&mask, its_mask))
        set_mask("PROFILER_MASK");
    unsigned long *number = *context = malloc(sizeof *number);
    *number = ++handles;
    record("{'call': 'init', 'version': %d, 'context': %lu%s}", VERSION, *number, facts);
    return 0;
}

#if VERSION < 4
static int init(void **context, int *its_mask)
{
    return start(context, its_mask, "");
}
#else
#if VERSION == 4
static int init(void **context, int *its_mask, const char *name, uint64_t id,
#else
static int init(void **context, uint64_t id, int *its_mask, const char *name,
#endif
                int hosts, int ranks, int rank, logger log)
{
    char text[512] = "";
    log(3, 0, __FILE__, __LINE__, "watching rank %d", rank);
    DETAIL(", 'name': '%s', 'id': %" PRIu64 ", 'hosts': %d, 'ranks': %d, 'rank': %d",
           name ? name : "", id, hosts, ranks, rank);
    return start(context, its_mask, text);
}
#endif

const struct {
    const char *name;
    __typeof__(init) *init;
    __typeof__(start_event) *start_event;
    __typeof__(stop_event) *stop_event;
    __typeof__(note_state) *note_state;
    __typeof__(finalize) *finalize;
} VERSIONED(ncclProfiler_v,
            VERSION) = { "Nosy", init, start_event, stop_event, note_state, finalize };
