/* standin/gpu.c: the memory of the stub driver's GPUs, and the writes that are on their way to it.
 */
#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include "standin.h"

struct gpu_write {
    const struct ibv_pd *domain;
    uint32_t key;
    uint64_t address, bytes;
    char data[];
};

/* stub/driver/control.h has the contracts. */
static struct {
    bool (*is_gpu_memory)(const void *address);
    void *(*map_for_adapter)(const void *base, size_t bytes, int dma_buf, uint64_t offset);
    void (*unmap_for_adapter)(const void *base, size_t bytes, void *view);
} stub;

static void find_stub(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
#define BIND(name) memcpy(&stub.name, &(void *){ dlsym(library, "stub_" #name) }, sizeof(void *))
    if (!library)
        return;
    BIND(is_gpu_memory);
    BIND(map_for_adapter);
    BIND(unmap_for_adapter);
}

bool is_on_gpu(const void *address)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_stub);
    return stub.is_gpu_memory && stub.is_gpu_memory(address);
}

char *gpu_map(const struct ibv_context *context, const void *base, size_t bytes, int dma_buf,
              uint64_t offset)
{
    if (has_fault(context, "blind") ||
        has_fault(context, dma_buf < 0 ? "no_peermem" : "no_dmabuf")) {
        errno = dma_buf < 0 ? EFAULT : EOPNOTSUPP;
        return NULL;
    }
    char *view = stub.map_for_adapter(base, bytes, dma_buf, offset);
    REQUIRE(view);
    trace("event=register device=%s through=%s\n", context->device->name,
          dma_buf < 0 ? "peermem" : "dmabuf");
    return view;
}

void gpu_unmap(const struct region *region)
{
    stub.unmap_for_adapter(region->it.addr, region->it.length, region->view);
}

void gpu_write(const struct region *region, uint64_t address, const char *data, uint64_t bytes)
{
    struct context *context = (struct context *)region->it.context;
    if (has_fault(&context->it, "astray"))
        return;
    if (getenv("STANDIN_GPU_KEEPS_ORDER")) {
        memcpy(reach(region, address), data, bytes);
        return;
    }
    struct gpu_write *write = malloc(sizeof *write + bytes);
    REQUIRE(write && WF_ARRAY_RESERVE(context->unflushed, 1));
    *write = (struct gpu_write){ region->it.pd, region->it.rkey, address, bytes };
    memcpy(write->data, data, bytes);
    context->unflushed.items[context->unflushed.count++] = write;
}

void gpu_flush(struct context *context)
{
    for (size_t i = 0; i < context->unflushed.count; i++) {
        struct gpu_write *write = context->unflushed.items[i];
        const struct region *region = find_region(write->domain, write->key, write->address,
                                                  write->bytes, IBV_ACCESS_REMOTE_WRITE);
        if (region)
            memcpy(reach(region, write->address), write->data, write->bytes);
        free(write);
    }
    context->unflushed.count = 0;
}
