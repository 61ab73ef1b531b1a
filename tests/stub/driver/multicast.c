/* multicast.c: multicast objects. Each is a struct team in a memfd, which virtual.c exports and
 * maps as it does memory. */
#include "multicast.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define RECOMMENDED_BYTES ((size_t)512 << 20)

/* What this process has bound. It keeps the memory alive. */
struct binding {
    ino_t team;
    int gpu;
    size_t offset, bytes;
    struct physical *memory;
};

static struct list bindings;

static size_t team_bytes(size_t bytes)
{
    return sizeof(struct team) + bytes / STUB_GRANULARITY_BYTES * sizeof(struct cell[STUB_GPUS]);
}

static ino_t inode_of(const struct physical *physical)
{
    struct stat facts;
    return fstat(physical->fd, &facts) == 0 ? facts.st_ino : 0;
}

static CUresult check_team_properties(const CUmulticastObjectProp *properties)
{
    if (!settings.multicast)
        return CUDA_ERROR_NOT_SUPPORTED;
    if (properties->numDevices < 2 || properties->numDevices > STUB_GPUS || properties->flags ||
        properties->handleTypes & ~(unsigned long long)CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR)
        return MISUSE(CUDA_ERROR_INVALID_VALUE, "the properties are not those of a team of GPUs");
    return CUDA_SUCCESS;
}

CUresult cuMulticastGetGranularity(size_t *bytes, const CUmulticastObjectProp *properties,
                                   CUmulticastGranularity_flags option)
{
    CALL(0);
    report("multicast");
    TRY(check_team_properties(properties));
    *bytes =
        option == CU_MULTICAST_GRANULARITY_MINIMUM ? STUB_GRANULARITY_BYTES : RECOMMENDED_BYTES;
    return CUDA_SUCCESS;
}

CUresult cuMulticastCreate(CUmemGenericAllocationHandle *handle,
                           const CUmulticastObjectProp *properties)
{
    CALL(UNSAFE);
    report("multicast");
    TRY(check_team_properties(properties));
    TRY(check_granular(0, properties->size));
    struct team team = { .size = properties->numDevices, .bytes = properties->size };
    int fd = memory_file_create(TEAM_OF_GPUS, team_bytes(team.bytes));
    if (fd >= 0 && pwrite(fd, &team, sizeof team, 0) != sizeof team) {
        close(fd);
        fd = -1;
    }
    TRY(physical_create(handle, fd, TEAM_OF_GPUS, false));
    ((struct physical *)*handle)->handle_types = (unsigned)properties->handleTypes;
    return CUDA_SUCCESS;
}

bool team_open(struct physical *object)
{
    void *team = mmap(NULL, object->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, object->fd, 0);
    if (team == MAP_FAILED)
        return false;
    object->team = team;
    object->bytes = object->team->bytes;
    return true;
}

void team_close(struct physical *object)
{
    members_forget(object);
    munmap(object->team, team_bytes(object->bytes));
}

bool team_has(const struct team *team, int gpu)
{
    return __atomic_load_n(&team->gpus, __ATOMIC_RELAXED) >> gpu & 1;
}

void team_await(const struct team *team)
{
    while ((unsigned)__builtin_popcount(__atomic_load_n(&team->gpus, __ATOMIC_RELAXED)) <
           team->size) {
        pthread_mutex_unlock(&big_lock);
        usleep(1000);
        pthread_mutex_lock(&big_lock);
    }
}

static CUresult check_object(const struct physical *object)
{
    if (!settings.multicast)
        return CUDA_ERROR_NOT_SUPPORTED;
    TRY(physical_check(object));
    return object->team ? CUDA_SUCCESS
                        : MISUSE(CUDA_ERROR_INVALID_VALUE, "the handle is no multicast object");
}

CUresult cuMulticastAddDevice(CUmemGenericAllocationHandle handle, CUdevice device)
{
    CALL(UNSAFE);
    TRY(check_object((struct physical *)handle));
    TRY(device_check(device));
    struct team *team = ((struct physical *)handle)->team;
    unsigned bit = 1u << settings.gpus[device],
             gpus = __atomic_load_n(&team->gpus, __ATOMIC_RELAXED);
    do {
        if (gpus & bit)
            return MISUSE(CUDA_ERROR_INVALID_VALUE, "the device has been added already");
        if ((unsigned)__builtin_popcount(gpus) == team->size)
            return MISUSE(CUDA_ERROR_INVALID_VALUE, "the team is full");
    } while (!__atomic_compare_exchange_n(&team->gpus, &gpus, gpus | bit, false, __ATOMIC_RELAXED,
                                          __ATOMIC_RELAXED));
    return CUDA_SUCCESS;
}

static CUresult check_range(size_t offset, size_t bytes, size_t capacity)
{
    TRY(check_granular(offset, bytes));
    if (offset > capacity || bytes > capacity - offset)
        return MISUSE(CUDA_ERROR_INVALID_VALUE, "%#zx bytes at %#zx pass the end", bytes, offset);
    return CUDA_SUCCESS;
}

static CUresult check_memory(const struct physical *object, const struct physical *memory,
                             size_t offset, size_t bytes)
{
    if (memory->team || !team_has(object->team, memory->gpu))
        return MISUSE(CUDA_ERROR_INVALID_VALUE, "the memory is on no device of the team");
    if (!memory->handle_types && (object->handle_types || object->imported))
        return MISUSE(CUDA_ERROR_INVALID_VALUE, "a shareable object needs shareable memory");
    for (size_t at = offset; at < offset + bytes; at += STUB_GRANULARITY_BYTES)
        if (cell_version(team_cell(object->team, at, memory->gpu)) % 2)
            return MISUSE(CUDA_ERROR_INVALID_VALUE, "the device has memory bound at %#zx", at);
    return CUDA_SUCCESS;
}

/* Release: pairs with cell_version; publishes the rest of the cell. */
static void flip(struct cell *cell)
{
    __atomic_fetch_add(&cell->version, 1, __ATOMIC_RELEASE);
}

CUresult cuMulticastBindMem(CUmemGenericAllocationHandle handle, size_t offset,
                            CUmemGenericAllocationHandle memory_handle, size_t skip, size_t bytes,
                            unsigned long long flags)
{
    CALL(UNSAFE);
    struct physical *object = (struct physical *)handle, *memory = (struct physical *)memory_handle;
    TRY(check_object(object));
    TRY(physical_check(memory));
    if (flags)
        return MISUSE(CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
    TRY(check_range(offset, bytes, object->bytes));
    TRY(check_range(skip, bytes, memory->bytes));
    team_await(object->team);
    TRY(check_memory(object, memory, offset, bytes));
    for (size_t at = 0; at < bytes; at += STUB_GRANULARITY_BYTES) {
        struct cell *cell = team_cell(object->team, offset + at, memory->gpu);
        cell->source = (struct source){ getpid(), memory->fd, inode_of(memory), skip + at };
        flip(cell);
    }
    struct binding binding = { inode_of(object), memory->gpu, offset, bytes, memory };
    list_add(&bindings, duplicate(&binding, sizeof binding));
    leaks_count(BINDING, 1);
    memory->mappings++;
    report("bind %d %zu", memory->gpu, offset);
    return CUDA_SUCCESS;
}

static void unbind(struct team *team, struct binding *binding)
{
    for (size_t at = 0; at < binding->bytes; at += STUB_GRANULARITY_BYTES)
        flip(team_cell(team, binding->offset + at, binding->gpu));
    binding->memory->mappings--;
    physical_collect(binding->memory);
    list_remove(&bindings, binding);
    leaks_count(BINDING, -1);
    free(binding);
}

/* Waits for nothing, so a kernel of that device that still uses the range is caught. */
CUresult cuMulticastUnbind(CUmemGenericAllocationHandle handle, CUdevice device, size_t offset,
                           size_t bytes)
{
    CALL(UNSAFE | UNDOES);
    const struct physical *object = (struct physical *)handle;
    TRY(check_object(object));
    TRY(device_check(device));
    EACH (struct binding, binding, bindings) {
        if (binding->team == inode_of(object) && binding->gpu == settings.gpus[device] &&
            binding->offset == offset && binding->bytes == bytes) {
            unbind(object->team, binding);
            return CUDA_SUCCESS;
        }
    }
    return MISUSE(CUDA_ERROR_INVALID_VALUE, "the range is not exactly one binding");
}
