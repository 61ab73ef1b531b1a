/* node/device.c: choosing and describing devices. */
#include "node/device.h"

#include <stdio.h>
#include <string.h>

#define OLDEST_ARCHITECTURE 70 /* the first with scoped loads and stores */

enum wf_cause wf_device_count(const struct wf_settings *settings, int *gpus, struct wf_error *err)
{
    *gpus = 0;
    if (settings->device == WF_DEVICE_CPU)
        return WF_OK;
    bool found;
    WF_TRY(wf_cu_open(&found, err));
    if (found)
        WF_TRY(WF_CU(err, cuDeviceGetCount, gpus));
    if (*gpus == 0 && settings->device == WF_DEVICE_GPU)
        return wf_fail(err, WF_CUDA, WF_THIS_RANK, "check `nvidia-smi` and CUDA_VISIBLE_DEVICES",
                       "WEFT_DEVICE=gpu, but this process finds no NVIDIA driver or no GPU");
    return WF_OK;
}

/* For features that Weft can do without: 0 if the driver will not say. */
static int attribute(int ordinal, int which)
{
    int value = 0;
    return WF_CU_CODE(cuDeviceGetAttribute, &value, which, ordinal) == WF_CU_SUCCESS ? value : 0;
}

enum wf_cause wf_device_describe(int ordinal, struct wf_gpu_facts *out, struct wf_error *err)
{
    size_t memory_bytes;
    int major, minor;
    memset(out, 0, sizeof *out);
    WF_TRY(WF_CU(err, cuDeviceGetUuid, &out->uuid, ordinal));
    WF_TRY(WF_CU(err, cuDeviceGetName, out->name, (int)sizeof out->name - 1, ordinal));
    WF_TRY(WF_CU(err, cuDeviceTotalMem, &memory_bytes, ordinal));
    out->memory_bytes = memory_bytes;
    WF_TRY(WF_CU(err, cuDeviceGetAttribute, &major, WF_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                 ordinal));
    WF_TRY(WF_CU(err, cuDeviceGetAttribute, &minor, WF_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                 ordinal));
    out->architecture = 10 * major + minor;
    WF_TRY(WF_CU(err, cuDeviceGetAttribute, &out->multiprocessors,
                 WF_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, ordinal));
    out->cache_bytes = (uint64_t)attribute(ordinal, WF_CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
    out->shareable =
        attribute(ordinal, WF_CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) &&
        attribute(ordinal, WF_CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED);
    out->rdma = attribute(ordinal, WF_CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED);
    return WF_OK;
}

struct wf_rdma_facts wf_device_rdma_facts(int ordinal)
{
    int ordering = attribute(ordinal, WF_CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING);
    int coherent;
    if (WF_CU_CODE(cuDeviceGetAttribute, &coherent,
                   WF_CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED, ordinal) != WF_CU_SUCCESS)
        ordering = coherent = 0;
    return (struct wf_rdma_facts){
        .dma_buf = wf_cu.cuMemGetHandleForAddressRange &&
                   attribute(ordinal, WF_CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED),
        .orders_writes = ordering >= WF_CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER,
        .coherent = coherent,
    };
}

bool wf_device_offers_multicast(int ordinal)
{
    return wf_cu.cuMulticastGetGranularity && wf_cu.cuMulticastCreate &&
           wf_cu.cuMulticastAddDevice && wf_cu.cuMulticastBindMem && wf_cu.cuMulticastUnbind &&
           attribute(ordinal, WF_CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED);
}

bool wf_device_is_time_sliced(int ordinal)
{
    int mps;
    return WF_CU_CODE(cuDeviceGetAttribute, &mps, WF_CU_DEVICE_ATTRIBUTE_MPS_ENABLED, ordinal) ==
               WF_CU_SUCCESS &&
           !mps;
}

void wf_device_pci_name(int ordinal, char name[WF_PCI_NAME_BYTES])
{
    int bus;
    name[0] = '\0';
    if (WF_CU_CODE(cuDeviceGetAttribute, &bus, WF_CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, ordinal) ==
        WF_CU_SUCCESS)
        snprintf(name, WF_PCI_NAME_BYTES, "%04x:%02x:%02x.0",
                 (unsigned)attribute(ordinal, WF_CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID), (uint8_t)bus,
                 (uint8_t)attribute(ordinal, WF_CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID));
}

static enum wf_cause find_current(struct wf_device *device, struct wf_error *err)
{
    device->ordinal = 0;
    WF_TRY(WF_CU(err, cuCtxGetCurrent, &device->context));
    return device->context ? WF_CU(err, cuCtxGetDevice, &device->ordinal) : WF_OK;
}

enum wf_cause wf_device_select(const struct wf_settings *settings, int ordinal,
                               struct wf_device *out, struct wf_error *err)
{
    int gpus;
    WF_TRY(wf_device_count(settings, &gpus, err));
    *out = (struct wf_device){ .gpu = gpus > 0, .ordinal = ordinal < 0 ? 0 : ordinal };
    if (!out->gpu)
        return WF_OK;
    if (ordinal == WF_CURRENT_DEVICE)
        WF_TRY(find_current(out, err));
    if (out->ordinal >= gpus)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, "check CUDA_VISIBLE_DEVICES",
                       "device %d does not exist: this process sees devices 0 to %d", out->ordinal,
                       gpus - 1);
    WF_TRY(wf_device_describe(out->ordinal, &out->facts, err));
    if (out->facts.architecture < OLDEST_ARCHITECTURE)
        return wf_fail(err, WF_CUDA, WF_THIS_RANK, "use a Volta or later GPU, or WEFT_DEVICE=cpu",
                       "device %d (%s) has compute capability %d.%d, and Weft needs 7.0",
                       out->ordinal, out->facts.name, out->facts.architecture / 10,
                       out->facts.architecture % 10);
    if (out->context)
        return WF_OK;
    return WF_CU(err, cuDevicePrimaryCtxRetain, &out->context, out->ordinal);
}

enum wf_cause wf_device_bind(const struct wf_settings *settings, int local_rank,
                             struct wf_error *err)
{
    struct wf_device device;
    wf_cu_context current;
    int gpus;
    WF_TRY(wf_device_count(settings, &gpus, err));
    if (gpus == 0)
        return WF_OK;
    WF_TRY(WF_CU(err, cuCtxGetCurrent, &current));
    if (current)
        return WF_OK;
    WF_TRY(wf_device_select(settings, local_rank % gpus, &device, err));
    return WF_CU(err, cuCtxSetCurrent, device.context);
}

/* -1 for a GPU that this process cannot see. */
static int ordinal_of(const struct wf_cu_uuid *wanted)
{
    int gpus = 0;
    WF_CU_CODE(cuDeviceGetCount, &gpus);
    for (int ordinal = 0; ordinal < gpus; ordinal++) {
        struct wf_cu_uuid uuid;
        if (WF_CU_CODE(cuDeviceGetUuid, &uuid, ordinal) == WF_CU_SUCCESS &&
            memcmp(&uuid, wanted, sizeof uuid) == 0)
            return ordinal;
    }
    return -1;
}

bool wf_device_may_reach(const struct wf_device *device, const struct wf_cu_uuid *peer)
{
    int other = ordinal_of(peer), able = 0;
    return other < 0 || other == device->ordinal ||
           (WF_CU_CODE(cuDeviceCanAccessPeer, &able, device->ordinal, other) == WF_CU_SUCCESS &&
            able);
}

bool wf_device_has_atomics_with(const struct wf_device *device, const struct wf_cu_uuid *peer)
{
    if (memcmp(&device->facts.uuid, peer, sizeof *peer) == 0)
        return true;
    int other = ordinal_of(peer), able = 0;
    return other >= 0 &&
           WF_CU_CODE(cuDeviceGetP2PAttribute, &able,
                      WF_CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED, device->ordinal,
                      other) == WF_CU_SUCCESS &&
           able;
}
