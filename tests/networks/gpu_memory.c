/* gpu_memory.c: finding the driver that the process has loaded, and copying through it. */
#include "gpu_memory.h"

#include <dlfcn.h>

#include "mischief.h"

#define NON_BLOCKING 1

/* stub/driver/control.h has the contracts of the first two. */
static struct {
    void *(*stub_map_for_adapter)(const void *base, size_t bytes, int dma_buf, uint64_t offset);
    void (*stub_unmap_for_adapter)(const void *base, size_t bytes, void *view);
    int (*cuCtxGetCurrent)(void **context);
    int (*cuStreamCreate)(void **stream, unsigned flags);
    int (*cuStreamSynchronize)(void *stream);
    int (*cuMemcpyAsync)(void *to, const void *from, size_t bytes, void *stream);
} driver;

static void *stream;

bool has_pointers(const char *word)
{
    const char *words = getenv("TEST_POINTERS");
    return words && strstr(words, word);
}

static void find_driver(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    RULE(library);
#define BIND(name) memcpy(&driver.name, &(void *){ dlsym(library, #name) }, sizeof(void *))
    BIND(stub_map_for_adapter);
    BIND(stub_unmap_for_adapter);
    BIND(cuCtxGetCurrent);
    BIND(cuStreamCreate);
    BIND(cuStreamSynchronize);
    BIND(cuMemcpyAsync);
    if (!driver.stub_map_for_adapter)
        RULE(driver.cuStreamCreate(&stream, NON_BLOCKING) == 0);
}

struct gpu_range gpu_map(void *base, size_t bytes, int dma_buf, uint64_t offset)
{
    struct gpu_range range = { base, bytes, NULL };
    if (!driver.cuCtxGetCurrent)
        find_driver();
    RULE(has_pointers(dma_buf < 0 ? "peermem" : "dmabuf") && gpu_is_current());
    if (driver.stub_map_for_adapter)
        RULE(range.view = driver.stub_map_for_adapter(base, bytes, dma_buf, offset));
    return range;
}

void gpu_unmap(const struct gpu_range *range)
{
    if (range->view)
        driver.stub_unmap_for_adapter(range->base, range->bytes, range->view);
}

static void copy(void *to, const void *from, size_t bytes)
{
    RULE(driver.cuMemcpyAsync(to, from, bytes, stream) == 0);
    RULE(driver.cuStreamSynchronize(stream) == 0);
}

void gpu_read(const struct gpu_range *range, void *to, const char *from, size_t bytes)
{
    if (range->view)
        memcpy(to, range->view + (from - range->base), bytes);
    else
        copy(to, from, bytes);
}

void gpu_write(const struct gpu_range *range, char *to, const void *from, size_t bytes)
{
    if (range->view)
        memcpy(range->view + (to - range->base), from, bytes);
    else
        copy(to, from, bytes);
}

bool gpu_is_current(void)
{
    void *context;
    return driver.cuCtxGetCurrent(&context) != 0 || context; /* The stub may be told to fail. */
}
