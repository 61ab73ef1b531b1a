/* memory/multicast.c: a multicast object, its bindings, and the thread that gives them back. */
#include "memory/multicast.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/thread.h"

#define RELEASE_PATIENCE_NS (2 * WF_SECOND)

/* A multiple of the granularity that drivers recommend for an object's size and address. */
#define OBJECT_UNIT WF_GIB

struct wf_binding {
    struct wf_binding *next; /* by offset */
    struct wf_multicast_object *object;
    wf_cu_memory memory; /* kept, so that the program may free its own first */
    struct wf_bind_request part;
    bool released;
};

/* It outlives the communicator if the driver holds up its release. */
struct wf_multicast_object {
    wf_cu_context context;
    int ordinal;
    wf_cu_memory handle;
    void *reserved;
    uint64_t bytes;
    bool has_handle, mapped;

    pthread_mutex_t lock; /* for what follows; never held across a driver call */
    struct wf_binding *bindings;
    bool sweeping, closed, abandoned;
};

static struct wf_cu_multicast properties_of(const struct wf_multicast *multicast)
{
    return (struct wf_cu_multicast){ .devices = (unsigned)multicast->ranks,
                                     .bytes = multicast->bytes,
                                     .handle_types = WF_CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR };
}

enum wf_cause wf_multicast_prepare(struct wf_multicast *multicast, const struct wf_device *gpu,
                                   int ranks, uint64_t bytes, struct wf_error *err)
{
    size_t granule;
    multicast->ranks = ranks;
    multicast->bytes = wf_round_up(bytes, OBJECT_UNIT);
    struct wf_cu_multicast properties = properties_of(multicast);
    WF_TRY(WF_CU(err, cuMulticastGetGranularity, &granule, &properties,
                 WF_CU_MULTICAST_GRANULARITY_MINIMUM));
    multicast->granule = granule;
    struct wf_multicast_object *object = multicast->object = calloc(1, sizeof *object);
    if (!object)
        return wf_fail_memory(err, "the record of a multicast object");
    object->context = gpu->context;
    object->ordinal = gpu->ordinal;
    object->bytes = multicast->bytes;
    pthread_mutex_init(&object->lock, NULL);
    return WF_OK;
}

enum wf_cause wf_multicast_create(struct wf_multicast *multicast, int *fd, struct wf_error *err)
{
    struct wf_multicast_object *object = multicast->object;
    struct wf_cu_multicast properties = properties_of(multicast);
    WF_TRY(WF_CU(err, cuMulticastCreate, &object->handle, &properties));
    object->has_handle = true;
    return wf_segment_export(object->handle, fd, err);
}

enum wf_cause wf_multicast_join(struct wf_multicast *multicast, int fd, struct wf_error *err)
{
    struct wf_multicast_object *object = multicast->object;
    if (!object->has_handle)
        WF_TRY(wf_segment_import(fd, &object->handle, err));
    object->has_handle = true;
    return WF_CU(err, cuMulticastAddDevice, object->handle, object->ordinal);
}

enum wf_cause wf_multicast_map(struct wf_multicast *multicast, struct wf_error *err)
{
    struct wf_multicast_object *object = multicast->object;
    void *base;
    WF_TRY(WF_CU(err, cuMemAddressReserve, &base, object->bytes, OBJECT_UNIT, NULL, 0));
    object->reserved = base;
    WF_TRY(WF_CU(err, cuMemMap, base, object->bytes, 0, object->handle, 0));
    object->mapped = true;
    WF_TRY(
        wf_cu_check(wf_segment_allow(object->ordinal, base, object->bytes), "cuMemSetAccess", err));
    multicast->base = base;
    return WF_OK;
}

uint64_t wf_multicast_find_room(const struct wf_multicast *multicast, uint64_t lowest,
                                uint64_t bytes)
{
    struct wf_multicast_object *object = multicast->object;
    if (bytes > object->bytes || lowest > object->bytes)
        return WF_NO_ROOM;
    pthread_mutex_lock(&object->lock);
    for (const struct wf_binding *taken = object->bindings;
         taken && taken->part.offset < lowest + bytes; taken = taken->next)
        lowest = wf_max(lowest, taken->part.offset + taken->part.bytes);
    pthread_mutex_unlock(&object->lock);
    return lowest + bytes <= object->bytes ? lowest : WF_NO_ROOM;
}

static enum wf_cause attach(struct wf_binding *binding, struct wf_error *err)
{
    const struct wf_bind_request *part = &binding->part;
    WF_TRY(WF_CU(err, cuMemRetainAllocationHandle, &binding->memory, (void *)part->origin));
    enum wf_cause cause = WF_CU(err, cuMulticastBindMem, binding->object->handle, part->offset,
                                binding->memory, part->skip, part->bytes, 0);
    if (cause != WF_OK)
        WF_CU_CODE(cuMemRelease, binding->memory);
    return cause;
}

enum wf_cause wf_multicast_bind(struct wf_multicast *multicast,
                                const struct wf_bind_request *request, struct wf_binding **out,
                                struct wf_error *err)
{
    struct wf_multicast_object *object = multicast->object;
    struct wf_binding *binding = malloc(sizeof *binding), **at = &object->bindings;
    if (!binding)
        return wf_fail_memory(err, "the record of a multicast binding");
    *binding = (struct wf_binding){ .object = object, .part = *request };
    enum wf_cause cause = attach(binding, err);
    if (cause != WF_OK) {
        free(binding);
        return cause;
    }
    pthread_mutex_lock(&object->lock);
    while (*at && (*at)->part.offset < request->offset)
        at = &(*at)->next;
    binding->next = *at;
    *out = *at = binding;
    pthread_mutex_unlock(&object->lock);
    return WF_OK;
}

char *wf_multicast_find(const struct wf_multicast *multicast, const void *key, uint64_t offset)
{
    struct wf_multicast_object *object = multicast->object;
    pthread_mutex_lock(&object->lock);
    const struct wf_binding *found = object->bindings;
    while (found && (found->released || found->part.key != key))
        found = found->next;
    char *address =
        found ? multicast->base + found->part.offset + (offset - found->part.skip) : NULL;
    pthread_mutex_unlock(&object->lock);
    return address;
}

/* Needs the lock, and drops it meanwhile. The offset stays taken until the driver has answered. */
static bool unbind_one(struct wf_multicast_object *object)
{
    struct wf_binding *binding = object->bindings, **at = &object->bindings;
    while (binding && !binding->released)
        binding = binding->next;
    if (!binding)
        return false;
    if (!object->abandoned) {
        pthread_mutex_unlock(&object->lock);
        WF_CU_CODE(cuMulticastUnbind, object->handle, object->ordinal, binding->part.offset,
                   binding->part.bytes);
        WF_CU_CODE(cuMemRelease, binding->memory);
        pthread_mutex_lock(&object->lock);
    }
    while (*at && *at != binding)
        at = &(*at)->next;
    *at = binding->next;
    free(binding);
    return true;
}

static void free_object(struct wf_multicast_object *object)
{
    if (object->mapped && !object->abandoned)
        WF_CU_CODE(cuMemUnmap, object->reserved, object->bytes);
    if (object->reserved && !object->abandoned)
        WF_CU_CODE(cuMemAddressFree, object->reserved, object->bytes);
    if (object->has_handle && !object->abandoned)
        WF_CU_CODE(cuMemRelease, object->handle);
    pthread_mutex_destroy(&object->lock);
    free(object);
}

static void *sweep(void *pointer)
{
    struct wf_multicast_object *object = pointer;
    struct wf_cu_scope scope;
    struct wf_error ignored;
    pthread_mutex_lock(&object->lock);
    wf_cu_context context = object->abandoned ? NULL : object->context;
    pthread_mutex_unlock(&object->lock);
    wf_cu_enter(&scope, context, &ignored);
    pthread_mutex_lock(&object->lock);
    while (unbind_one(object)) {
    }
    bool unused = object->closed && !object->bindings;
    object->sweeping = false;
    pthread_mutex_unlock(&object->lock);
    if (unused)
        free_object(object);
    wf_cu_leave(&scope);
    return NULL;
}

/* Sets `flag` and has it acted on. The driver may wait for Fabric Manager or for any kernel, so a
 * thread makes the calls. One that is held up already takes the new work over. */
static void give_back(struct wf_multicast_object *object, bool *flag)
{
    struct wf_error ignored;
    pthread_t thread;
    pthread_mutex_lock(&object->lock);
    bool taken_over = object->sweeping;
    *flag = object->sweeping = true;
    pthread_mutex_unlock(&object->lock);
    if (taken_over)
        return;
    if (wf_thread_start(&thread, "weft-unbind", sweep, object, &ignored) != WF_OK) {
        sweep(object);
        return;
    }
    struct timespec until = wf_wall_deadline(RELEASE_PATIENCE_NS);
    if (pthread_timedjoin_np(thread, NULL, &until) != 0)
        pthread_detach(thread);
}

void wf_binding_release(struct wf_binding *binding)
{
    if (binding)
        give_back(binding->object, &binding->released);
}

void wf_multicast_destroy(struct wf_multicast *multicast)
{
    if (multicast->object)
        give_back(multicast->object, &multicast->object->closed);
    multicast->object = NULL;
    multicast->base = NULL;
}

void wf_multicast_abandon(struct wf_multicast *multicast)
{
    struct wf_multicast_object *object = multicast->object;
    if (!object)
        return;
    pthread_mutex_lock(&object->lock);
    object->abandoned = true;
    pthread_mutex_unlock(&object->lock);
}
