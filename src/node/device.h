/* node/device.h: which device a rank works on, and what that device can do. */
#pragma once
#include "base/settings.h"
#include "driver/cuda.h"
#include "node/survey.h"

/* Holds no pointer, so ranks can exchange it. */
struct wf_gpu_facts {
    struct wf_cu_uuid uuid;
    char name[64];
    int32_t architecture; /* 90 for compute capability 9.0 */
    int32_t multiprocessors;
    uint64_t memory_bytes, cache_bytes;
    bool shareable; /* its memory can be exported as a descriptor, and mapped where we choose */
    bool rdma;
};

/* What GPUDirect RDMA depends on, beside `rdma`. */
struct wf_rdma_facts {
    bool dma_buf;
    bool orders_writes; /* its kernels see an adapter's writes without a flush */
    bool coherent;      /* NVLink joins it to its CPU */
};

struct wf_device {
    bool gpu;
    int ordinal; /* CUDA's, in this process. On the CPU it only echoes the caller's choice. */
    wf_cu_context context;
    struct wf_gpu_facts facts;
};

#define WF_CURRENT_DEVICE (-1)

/* Applies WEFT_DEVICE: sets *gpus to the number of GPUs to work with, 0 for the CPU. */
enum wf_cause wf_device_count(const struct wf_settings *settings, int *gpus, struct wf_error *err);

/* Opens no context. */
enum wf_cause wf_device_describe(int ordinal, struct wf_gpu_facts *out, struct wf_error *err);

/* Each is false if the driver will not say. */
struct wf_rdma_facts wf_device_rdma_facts(int ordinal);

/* Its address on the bus, as /sys has it; or "" if the driver will not say. */
void wf_device_pci_name(int ordinal, char name[WF_PCI_NAME_BYTES]);

/* Picks GPU `ordinal` with its primary context, or the calling thread's current context for
 * WF_CURRENT_DEVICE (device 0 if it has none, as in the CUDA runtime), or the CPU. A primary
 * context stays retained for the life of the process, since releasing it can block. */
enum wf_cause wf_device_select(const struct wf_settings *settings, int ordinal,
                               struct wf_device *out, struct wf_error *err);

/* If there are GPUs and the thread has no context, makes that of device `local_rank` current,
 * modulo their number. */
enum wf_cause wf_device_bind(const struct wf_settings *settings, int local_rank,
                             struct wf_error *err);

/* False if the driver says that `device` cannot reach the memory of the GPU `peer`. A GPU that this
 * process cannot see gives true: only trying tells. */
bool wf_device_may_reach(const struct wf_device *device, const struct wf_cu_uuid *peer);

/* Whether atomics on that GPU's memory work from this one, as over NVLink. False if unknown. */
bool wf_device_has_atomics_with(const struct wf_device *device, const struct wf_cu_uuid *peer);

/* Whether this process's kernels take turns with those of others, as they do without MPS. False if
 * the driver is too old to say. */
bool wf_device_is_time_sliced(int ordinal);

/* Whether both the driver and that GPU do. It makes no multicast call, so it cannot block in one.
 */
bool wf_device_offers_multicast(int ordinal);
