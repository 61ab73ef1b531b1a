/* device.c: initialisation, and questions about devices. */
#include "stub.h"

#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#define FIRST_BUS 0x10
#define SLACK_NS 300000UL

CUresult cuDriverGetVersion(int *version)
{
    CALL(ANY_TIME);
    *version = (int)setting_number("STUB_VERSION", 12000);
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags)
{
    CALL(ANY_TIME);
    if (flags)
        return MISUSE(CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
    if (initialised)
        return CUDA_SUCCESS;
    TRY((CUresult)setting_number("STUB_INIT_ERROR", CUDA_SUCCESS));
    settings_read();
    dma_start();
    /* Threads that poll at a GPU's pace would take the cores from these slow kernels. */
    prctl(PR_SET_TIMERSLACK, SLACK_NS);
    initialised = settings.device_count > 0;
    return initialised ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult device_check(CUdevice device)
{
    if (device < 0 || device >= settings.device_count)
        return MISUSE(CUDA_ERROR_INVALID_DEVICE, "there is no device %d", device);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    CALL(0);
    *count = settings.device_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    CALL(0);
    *device = ordinal;
    return device_check(ordinal);
}

CUresult cuDeviceGetName(char *name, int bytes, CUdevice device)
{
    CALL(0);
    TRY(device_check(device));
    snprintf(name, (size_t)bytes, "Stub GPU");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    CALL(0);
    TRY(device_check(device));
    memset(uuid->bytes, 0x57, sizeof uuid->bytes);
    uuid->bytes[sizeof uuid->bytes - 1] = (char)settings.gpus[device];
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *text, int bytes, CUdevice device)
{
    CALL(0);
    TRY(device_check(device));
    snprintf(text, (size_t)bytes, "0000:%02X:00.0", FIRST_BUS + settings.gpus[device]);
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device)
{
    CALL(0);
    *bytes = settings.memory_bytes;
    return device_check(device);
}

/* -1 for one that the stub does not model. */
static int attribute_value(CUdevice_attribute attribute, int gpu)
{
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        return settings.multiprocessors;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE:
        return 48 << 20;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        return settings.architecture / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        return settings.architecture % 10;
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED:
        return settings.vmm;
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED:
        return settings.vmm && settings.rdma;
    case CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED:
        return settings.dma_buf;
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING:
        return settings.orders_rdma ? CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER
                                    : CU_GPU_DIRECT_RDMA_WRITES_ORDERING_NONE;
    case CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED:
        return settings.host_atomics;
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
        return FIRST_BUS + gpu;
    case CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID:
    case CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID:
        return 0;
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED:
        return settings.fabric;
    case CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED:
        return settings.multicast;
    case CU_DEVICE_ATTRIBUTE_MPS_ENABLED:
        return settings.mps;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE:
        return CU_COMPUTEMODE_DEFAULT;
    default:
        return -1;
    }
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    CALL(0);
    TRY(device_check(device));
    int known = attribute_value(attribute, settings.gpus[device]);
    if (known < 0)
        return CUDA_ERROR_INVALID_VALUE; /* as from a driver older than the attribute */
    *value = known;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetP2PAttribute(int *value, CUdevice_P2PAttribute attribute, CUdevice device,
                                 CUdevice peer)
{
    CALL(0);
    TRY(device_check(device));
    TRY(device_check(peer));
    if (attribute != CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED || device == peer)
        return MISUSE(CUDA_ERROR_INVALID_VALUE, "the stub lacks this attribute, or it is one GPU");
    *value = settings.peer_atomics;
    return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int *able, CUdevice device, CUdevice peer)
{
    CALL(0);
    TRY(device_check(device));
    TRY(device_check(peer));
    *able = device != peer && !settings.no_peer[settings.gpus[device]][settings.gpus[peer]];
    return CUDA_SUCCESS;
}
