/* fakes/verbs.c: libibverbs, as far as the question about DMA-BUF goes. */
#include <errno.h>

#include "state.h"

void **ibv_get_device_list(int *count);
void *ibv_open_device(void *device);
void *ibv_alloc_pd(void *context);
void *ibv_reg_dmabuf_mr(void *domain, uint64_t offset, size_t bytes, uint64_t address, int fd,
                        int access);

static void *devices[2] = { devices };

void **ibv_get_device_list(int *count)
{
    if (count)
        *count = 1;
    return devices;
}

void *ibv_open_device(void *device)
{
    return device;
}

void *ibv_alloc_pd(void *context)
{
    return context;
}

void *ibv_reg_dmabuf_mr(void *domain, uint64_t offset, size_t bytes, uint64_t address, int fd,
                        int access)
{
    bool empty = domain == devices && !offset && !bytes && !address && fd == -1 && !access;
    errno = empty && !state("old_verbs", 0) ? EBADF : EOPNOTSUPP;
    return NULL;
}
