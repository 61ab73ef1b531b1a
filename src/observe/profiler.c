/* observe/profiler.c: describing events as each version of the interface lays them out. */
#include "observe/profiler.h"

#include <stdatomic.h>
#include <string.h>

#include "base/log.h"
#include "observe/plugins.h"

#define CHILDREN \
    (WF_EVENT_PROXY_OPERATION | WF_EVENT_PROXY_STEP | WF_EVENT_CHANNEL | WF_EVENT_NETWORK)
#define CALLS (WF_EVENT_COLLECTIVE | WF_EVENT_TRANSFER)
#define CALL_APIS (WF_EVENT_COLLECTIVE_API | WF_EVENT_TRANSFER_API)

/* One for the process, since plugins set it in their first init alone. They may change it at any
 * time, from any thread. */
static int mask;

static const char *name_or_null(const struct wf_subject *subject)
{
    return subject->name[0] ? subject->name : NULL;
}

static int start_plugin(struct wf_profiler *profiler, int version)
{
    const struct wf_subject *subject = profiler->subject;
    if (version == 5)
        return profiler->table.init.v5(&profiler->context, subject->id, &mask,
                                       name_or_null(subject), subject->hosts, subject->ranks,
                                       subject->rank, wf_plugin_log);
    if (version == 4)
        return profiler->table.init.v4(&profiler->context, &mask, name_or_null(subject),
                                       subject->id, subject->hosts, subject->ranks, subject->rank,
                                       wf_plugin_log);
    return profiler->table.init.v1(&profiler->context, &mask);
}

void wf_profiler_open(struct wf_profiler *profiler, const struct wf_subject *subject)
{
    static struct wf_plugin_search search = { .kind = { "profiler", "NCCL_PROFILER_PLUGIN",
                                                        "ncclProfiler_v", 1, 5, "2.23 to 2.28" } };
    static atomic_bool has_complained;
    struct wf_error err;
    struct wf_plugin_file file =
        wf_plugin_search(&search, subject->settings->profiler_plugin, subject);
    if (!file.table)
        return;
    memcpy(&profiler->table, file.table, sizeof profiler->table);
    profiler->subject = subject;
    const char *name = profiler->table.name ? profiler->table.name : "(unnamed)";
    if (wf_plugin_result(name, "init", start_plugin(profiler, file.version),
                         "mend the profiler, or set NCCL_PROFILER_PLUGIN=none", &err) == WF_OK) {
        profiler->version = file.version;
        wf_log(WF_LOG_INFO, subject->rank, "PROFILER/Plugin: Loaded %.64s (v%d) from %s", name,
               file.version, file.name);
    } else if (!atomic_exchange_explicit(&has_complained, true, memory_order_relaxed)) {
        wf_log(WF_LOG_ALWAYS, subject->rank, "going on without a profiler, because %s; %s",
               err.what, err.advice);
    }
}

void wf_profiler_close(struct wf_profiler *profiler)
{
    if (profiler->version)
        profiler->table.finalize(profiler->context);
    profiler->version = 0;
}

unsigned wf_profiler_wishes(const struct wf_profiler *profiler)
{
    if (!profiler->version)
        return 0;
    unsigned wishes = (unsigned)__atomic_load_n(&mask, __ATOMIC_RELAXED);
    wishes |= wishes & CHILDREN ? CALLS : 0;
    wishes |= wishes & WF_EVENT_COLLECTIVE ? WF_EVENT_GROUP | WF_EVENT_COLLECTIVE_API : 0;
    wishes |= wishes & WF_EVENT_TRANSFER ? WF_EVENT_GROUP | WF_EVENT_TRANSFER_API : 0;
    wishes |= wishes & (WF_EVENT_GROUP | CALL_APIS | WF_EVENT_LAUNCH) ? WF_EVENT_GROUP_API : 0;
    unsigned known = WF_EVENT_GROUP | CALLS | (profiler->version >= 3 ? WF_EVENT_CHANNEL : 0);
    if (profiler->version >= 5)
        known |= WF_EVENT_GROUP_API | CALL_APIS | WF_EVENT_LAUNCH;
    return wishes & known;
}

static const char *type_name(unsigned type)
{
    static const char *const names[WF_TYPE_COUNT] = {
        "ncclInt8",    "ncclUint8",    "ncclInt32",      "ncclUint32",
        "ncclInt64",   "ncclUint64",   "ncclFloat16",    "ncclFloat32",
        "ncclFloat64", "ncclBfloat16", "ncclFloat8e4m3", "ncclFloat8e5m2",
    };
    return names[type];
}

static void *start(const struct wf_profiler *profiler, struct wf_event *event,
                   enum wf_event_type type, void *parent)
{
    void *handle = NULL;
    event->type = type;
    event->parent = parent;
    event->rank = profiler->subject->rank;
    return profiler->table.start(profiler->context, &handle, event) == 0 ? handle : NULL;
}

void *wf_profiler_start_group_api(const struct wf_profiler *profiler, int depth, bool captured)
{
    return start(profiler, &(struct wf_event){ .group_api = { captured, depth } },
                 WF_EVENT_GROUP_API, NULL);
}

void *wf_profiler_start_call_api(const struct wf_profiler *profiler, const struct wf_sighting *call,
                                 void *group_api)
{
    const struct wf_signature *signature = &call->signature;
    const char *function = wf_kind_name(signature->kind), *type = type_name(signature->type);
    if (!wf_kind_is_collective(signature->kind))
        return start(profiler,
                     &(struct wf_event){ .transfer_api = { function, signature->count, type,
                                                           call->stream, call->captured } },
                     WF_EVENT_TRANSFER_API, group_api);
    return start(profiler,
                 &(struct wf_event){ .collective_api = { function, signature->count, type,
                                                         (int)signature->root, call->stream,
                                                         call->captured } },
                 WF_EVENT_COLLECTIVE_API, group_api);
}

void *wf_profiler_start_launch(const struct wf_profiler *profiler, void *stream, void *group_api)
{
    return start(profiler, &(struct wf_event){ .launch_stream = stream }, WF_EVENT_LAUNCH,
                 group_api);
}

void *wf_profiler_start_group(const struct wf_profiler *profiler)
{
    return start(profiler, &(struct wf_event){ 0 }, WF_EVENT_GROUP, NULL);
}

static struct wf_event_owner owner_of(const struct wf_profiler *profiler)
{
    return (struct wf_event_owner){ name_or_null(profiler->subject), profiler->subject->id };
}

/* About what a rank sends. */
static size_t traffic_bytes(const struct wf_signature *call, int ranks)
{
    uint64_t bytes = wf_largest_buffer_bytes(call, ranks);
    return call->kind == WF_ALL_REDUCE ? 2 * bytes : bytes;
}

static struct wf_collective_v1 first_collective(const struct wf_profiler *profiler,
                                                const struct wf_sighting *call)
{
    const struct wf_signature *signature = &call->signature;
    return (struct wf_collective_v1){
        .owner = owner_of(profiler),
        .sequence = call->sequence,
        .function = (uint8_t)wf_nccl_function(signature->kind),
        .in = call->in,
        .out = call->out,
        .count = signature->count,
        .root = (int)signature->root,
        .type = signature->type,
        .op = signature->op,
        .traffic_bytes = traffic_bytes(signature, profiler->subject->ranks),
        .channels = call->channels,
        .warps = call->warps,
        .algorithm = call->advice.cell.algorithm,
        .protocol = call->advice.cell.protocol,
    };
}

static void describe_collective(const struct wf_profiler *profiler, const struct wf_sighting *call,
                                void *group, struct wf_event *event)
{
    const struct wf_signature *signature = &call->signature;
    struct wf_event_request request = {
        call->sequence,       wf_kind_name(signature->kind), call->in, call->out, signature->count,
        (int)signature->root, type_name(signature->type)
    };
    struct wf_event_manner manner = { call->channels, call->warps,
                                      call->advice.cell.algorithm == WF_NCCL_TREE ? "TREE" : "RING",
                                      call->advice.cell.protocol == WF_NCCL_LL ? "LL" : "SIMPLE" };
    if (profiler->version == 1)
        event->collective_v1 = first_collective(profiler, call);
    else if (profiler->version == 2)
        *event = (struct wf_event){
            .collective_v2 = { owner_of(profiler), request,
                               traffic_bytes(signature, profiler->subject->ranks), manner }
        };
    else if (profiler->version == 3)
        *event = (struct wf_event){ .collective_v3 = { owner_of(profiler), request, manner } };
    else
        *event = (struct wf_event){ .collective = { request, manner, group } };
}

static void describe_transfer(const struct wf_profiler *profiler, const struct wf_sighting *call,
                              void *group, struct wf_event *event)
{
    const struct wf_signature *signature = &call->signature;
    struct wf_event_transfer transfer = {
        wf_kind_name(signature->kind), signature->kind == WF_SEND ? call->in : call->out,
        type_name(signature->type),    signature->count,
        (int)signature->root,          call->channels
    };
    if (profiler->version == 1)
        event->transfer_v1 =
            (struct wf_transfer_v1){ owner_of(profiler), (uint8_t)wf_nccl_function(signature->kind),
                                     transfer.buffer,    signature->type,
                                     transfer.count,     transfer.peer };
    else if (profiler->version <= 3)
        *event = (struct wf_event){ .transfer_v2 = { owner_of(profiler), transfer } };
    else
        *event = (struct wf_event){ .transfer = { transfer, group } };
}

void *wf_profiler_start_call(const struct wf_profiler *profiler, const struct wf_sighting *call,
                             void *group)
{
    struct wf_event event = { 0 };
    bool collective = wf_kind_is_collective(call->signature.kind);
    /* That version knows calls by number, and is older than the numbers of these. */
    if (profiler->version == 1 && collective && call->signature.kind >= WF_TUNED_KINDS)
        return NULL;
    (collective ? describe_collective : describe_transfer)(profiler, call, group, &event);
    return start(profiler, &event, collective ? WF_EVENT_COLLECTIVE : WF_EVENT_TRANSFER,
                 profiler->version >= 5 ? call->api_event : group);
}

void *wf_profiler_start_channel(const struct wf_profiler *profiler, const struct wf_sighting *call,
                                unsigned channel, uint64_t begin_ns)
{
    if (!call->has_channel_events)
        return NULL;
    return start(profiler, &(struct wf_event){ .channel = { (uint8_t)channel, begin_ns } },
                 WF_EVENT_CHANNEL, call->event);
}

void wf_profiler_note(const struct wf_profiler *profiler, void *handle, enum wf_event_state state)
{
    if (handle)
        profiler->table.note(handle, (int)state, &(union wf_state_arguments){ 0 });
}

void wf_profiler_stop(const struct wf_profiler *profiler, void *handle)
{
    if (handle)
        profiler->table.stop(handle);
}

void wf_profiler_stop_channel(const struct wf_profiler *profiler, void *handle, uint64_t end_ns)
{
    if (handle && end_ns && profiler->version >= 4)
        profiler->table.note(handle, WF_STATE_CHANNEL_STOPS,
                             &(union wf_state_arguments){ .timer_ns = end_ns });
    wf_profiler_stop(profiler, handle);
}
