/* members.c: what a multicast address stands for. The members' memory is mapped at its first use.
 * Kernels call this on their fibers. */
#include "multicast.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* This process's mapping of a cell's memory, as of `version`. */
struct shadow {
    unsigned version;
    char *at;
};

static long accesses;

static size_t shadow_bytes(const struct physical *object)
{
    return object->bytes / STUB_GRANULARITY_BYTES * sizeof(struct shadow[STUB_GPUS]);
}

void members_forget(struct physical *object)
{
    if (!object->shadows)
        return;
    for (size_t i = 0; i < shadow_bytes(object) / sizeof(struct shadow); i++)
        if (object->shadows[i].at)
            munmap(object->shadows[i].at, STUB_GRANULARITY_BYTES);
    munmap(object->shadows, shadow_bytes(object));
}

/* NULL if its process has let go of it meanwhile. */
static char *map_source(struct source source)
{
    char path[48];
    struct stat facts;
    void *at = MAP_FAILED;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", source.process, source.fd);
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    if (fstat(fd, &facts) == 0 && facts.st_ino == source.inode)
        at = mmap(NULL, STUB_GRANULARITY_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
                  (off_t)source.offset);
    close(fd);
    return at == MAP_FAILED ? NULL : at;
}

/* NULL for a member that has left, which no program can rule out. */
static char *member_granule(struct physical *object, size_t offset, int gpu)
{
    const struct cell *cell = team_cell(object->team, offset, gpu);
    struct shadow *shadow = &object->shadows[offset / STUB_GRANULARITY_BYTES * STUB_GPUS + gpu];
    unsigned version = cell_version(cell);
    if (version == 0) {
        report_misuse("GPU %d has bound no memory at offset %#zx of a multicast object", gpu,
                      offset);
        abort();
    }
    if (shadow->version != version) {
        if (shadow->at)
            munmap(shadow->at, STUB_GRANULARITY_BYTES);
        *shadow = (struct shadow){ version, version % 2 ? map_source(cell->source) : NULL };
    }
    return shadow->at;
}

int stub_multicast_members(const void *address, void **members)
{
    int count = 0;
    pthread_mutex_lock(&big_lock);
    const struct region *mapping = region_find(address, MAPPING);
    if (!mapping || !mapping->physical->team || !mapping->reachable_by) {
        report_misuse("%p is no multicast address that a GPU may use", address);
        abort();
    }
    struct physical *object = mapping->physical;
    size_t offset = (size_t)((const char *)address - mapping->base);
    if (!object->shadows)
        object->shadows = mmap(NULL, shadow_bytes(object), PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int gpu = 0; gpu < STUB_GPUS; gpu++) {
        if (!team_has(object->team, gpu) || gpu == settings.multicast_misses)
            continue;
        char *granule = member_granule(object, offset, gpu);
        if (granule) {
            members[count++] = granule + offset % STUB_GRANULARITY_BYTES;
        } else if (mapping->reachable_by == 1u << gpu) {
            report_misuse("GPU %d uses a multicast address after it has unbound it", gpu);
            abort();
        }
    }
    accesses++;
    pthread_mutex_unlock(&big_lock);
    return count;
}

long stub_multicast_accesses(void)
{
    pthread_mutex_lock(&big_lock);
    long count = accesses;
    pthread_mutex_unlock(&big_lock);
    return count;
}
