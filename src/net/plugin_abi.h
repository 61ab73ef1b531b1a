/* net/plugin_abi.h: the tables that NCCL's network plugins export, in versions 8 to 11.
 *
 * Only the layouts are NCCL's. Every function returns an ncclResult_t, which is 0 for success. A
 * table is declared as far as it is read. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#include "base/plugin.h"

#define WF_PLUGIN_HANDLE_BYTES 128
#define WF_PLUGIN_ANY_TRAFFIC_CLASS (-1)

enum wf_plugin_pointer {
    WF_PLUGIN_HOST_MEMORY = 1,
    WF_PLUGIN_GPU_MEMORY = 2,
    WF_PLUGIN_DMA_BUF = 4
};

enum wf_plugin_level { WF_PLUGIN_WARNING = 2, WF_PLUGIN_INFO = 3 };

typedef int (*wf_plugin_profiler)(void **event, int type, void *parent, int64_t id, void *details);

struct wf_plugin_config {
    int traffic_class;
};

struct wf_plugin_nic_v8 {
    char *name, *pci_path;
    uint64_t guid;
    int pointer_kinds, registers_globally;
    int megabits, port;
    float latency_us;
    int max_connections, max_grouped_receives;
    int offload, offload_version; /* not 0 if a kernel has to unpack what arrives */
};

/* Versions 9 and 10 leave the last field alone. */
struct wf_plugin_nic {
    char *name, *pci_path;
    uint64_t guid;
    int pointer_kinds, registers_globally, needs_flush;
    int megabits, port;
    float latency_us;
    int max_connections, max_grouped_receives;
    int offload, offload_version;
    int part_count, parts[4];
    size_t max_message_bytes, max_collective_bytes;
    int max_grouped_requests;
};

/* These two runs of functions are the same in all versions. */

struct wf_plugin_middle {
    int (*accept)(void *listener, void **receiver, void **for_kernels);
    int (*register_memory)(void *connection, void *data, size_t bytes, int kind, void **region);
    int (*register_dma_buf)(void *connection, void *data, size_t bytes, int kind, uint64_t offset,
                            int dma_buf, void **region);
    int (*deregister_memory)(void *connection, void *region);
};

struct wf_plugin_end {
    int (*flush)(void *receiver, int count, void **data, int *bytes, void **regions,
                 void **request);
    int (*test)(void *request, int *done, int *sizes);
    int (*close_sender)(void *sender);
    int (*close_receiver)(void *receiver);
    int (*close_listener)(void *listener);
};

struct wf_plugin_v8 {
    const char *name;
    int (*init)(wf_plugin_logger logger);
    int (*count)(int *nics);
    int (*describe)(int nic, struct wf_plugin_nic_v8 *out);
    int (*listen)(int nic, void *handle, void **listener);
    int (*connect)(int nic, void *handle, void **sender, void **for_kernels);
    struct wf_plugin_middle middle;
    int (*send)(void *sender, void *data, int bytes, int tag, void *region, void **request);
    int (*receive)(void *receiver, int count, void **data, int *bytes, int *tags, void **regions,
                   void **request);
    struct wf_plugin_end end;
};

struct wf_plugin_v9 {
    const char *name;
    int (*init)(wf_plugin_logger logger);
    int (*count)(int *nics);
    int (*describe)(int nic, struct wf_plugin_nic *out);
    int (*listen)(int nic, void *handle, void **listener);
    int (*connect)(int nic, void *handle, void **sender, void **for_kernels);
    struct wf_plugin_middle middle;
    int (*send)(void *sender, void *data, size_t bytes, int tag, void *region, void **request);
    int (*receive)(void *receiver, int count, void **data, size_t *bytes, int *tags, void **regions,
                   void **request);
    struct wf_plugin_end end;
};

struct wf_plugin_v10 {
    const char *name;
    int (*init)(wf_plugin_logger logger, wf_plugin_profiler profiler);
    int (*count)(int *nics);
    int (*describe)(int nic, struct wf_plugin_nic *out);
    int (*listen)(int nic, void *handle, void **listener);
    int (*connect)(int nic, struct wf_plugin_config *config, void *handle, void **sender,
                   void **for_kernels);
    struct wf_plugin_middle middle;
    int (*send)(void *sender, void *data, size_t bytes, int tag, void *region, void *event,
                void **request);
    int (*receive)(void *receiver, int count, void **data, size_t *bytes, int *tags, void **regions,
                   void **events, void **request);
    struct wf_plugin_end end;
};

struct wf_plugin_v11 {
    const char *name;
    int (*init)(void **context, uint64_t communicator, struct wf_plugin_config *config,
                wf_plugin_logger logger, wf_plugin_profiler profiler);
    int (*count)(int *nics);
    int (*describe)(int nic, struct wf_plugin_nic *out);
    int (*listen)(void *context, int nic, void *handle, void **listener);
    int (*connect)(void *context, int nic, void *handle, void **sender, void **for_kernels);
    struct wf_plugin_middle middle;
    int (*send)(void *sender, void *data, size_t bytes, int tag, void *region, void *event,
                void **request);
    int (*receive)(void *receiver, int count, void **data, size_t *bytes, int *tags, void **regions,
                   void **events, void **request);
    struct wf_plugin_end end;
    void (*for_kernels_and_merged_nics[3])(void);
    int (*finalize)(void *context);
};
