/* plugin_tables.c: the test plugin's tables, from version 8 to NEWEST. */
#include <stdatomic.h>

#include "gpu_memory.h"
#include "mischief.h"
#include "plugin.h"

#define NICS 2

_Atomic wf_plugin_logger logger;

static bool is_chosen(const char *mischief)
{
    const char *chosen = getenv("TEST_MISCHIEF");
    return chosen && !strcmp(chosen, mischief);
}

static int init_v8(wf_plugin_logger given)
{
    RULE(given && !atomic_exchange(&logger, given));
    return refusal("init");
}

static int count(int *nics)
{
    RULE(logger);
    *nics = is_chosen("no_device") ? 0 : NICS;
    return refusal("devices");
}

static int describe_v8(int nic, struct wf_plugin_nic_v8 *out)
{
    RULE(nic >= 0 && nic < NICS);
    *out = (struct wf_plugin_nic_v8){ .name = nic ? "test1" : "test0",
                                      .pci_path = getenv("TEST_PCI_PATH"),
                                      .pointer_kinds =
                                          WF_PLUGIN_HOST_MEMORY |
                                          (has_pointers("peermem") ? WF_PLUGIN_GPU_MEMORY : 0) |
                                          (has_pointers("dmabuf") ? WF_PLUGIN_DMA_BUF : 0),
                                      .offload = is_chosen("offload") };
    return refusal("getProperties");
}

static int listen_v8(int nic, void *handle, void **listener)
{
    RULE(nic >= 0 && nic < NICS);
    return wire_listen(handle, listener);
}

static int connect_v8(int nic, void *handle, void **sender, void **for_kernels)
{
    RULE(nic >= 0 && nic < NICS && for_kernels);
    return wire_connect(handle, sender);
}

static int send_v8(void *sender, void *data, int bytes, int tag, void *region, void **request)
{
    return wire_send(sender, data, (size_t)bytes, tag, region, request);
}

static int receive_v8(void *receiver, int parts, void **data, int *bytes, int *tags, void **regions,
                      void **request)
{
    return wire_receive(receiver, parts, data, &(size_t){ (size_t)*bytes }, tags, regions, request);
}

/* clang-format off */
#define MIDDLE { wire_accept, wire_register, wire_register_dma_buf, wire_deregister }
#define END { wire_flush, wire_test, wire_close, wire_close, wire_close }

struct wf_plugin_v8 ncclNetPlugin_v8 = {
    "Test", init_v8, count, describe_v8, listen_v8, connect_v8, MIDDLE, send_v8, receive_v8, END };
/* clang-format on */

#if NEWEST >= 9
static int describe_v9(int nic, struct wf_plugin_nic *out)
{
    struct wf_plugin_nic_v8 old;
    int result = describe_v8(nic, &old);
    *out =
        (struct wf_plugin_nic){ .name = old.name,
                                .pci_path = old.pci_path,
                                .pointer_kinds = old.pointer_kinds,
                                .needs_flush = has_pointers("forced"),
                                .offload = old.offload,
                                .max_message_bytes = is_chosen("small") ? SMALL_BYTES : 1 << 30 };
    return result;
}

/* clang-format off */
struct wf_plugin_v9 ncclNetPlugin_v9 = {
    "Test", init_v8, count, describe_v9, listen_v8, connect_v8, MIDDLE, wire_send, wire_receive, END };
/* clang-format on */
#endif

#if NEWEST >= 10
static int init_v10(wf_plugin_logger given, wf_plugin_profiler profiler)
{
    RULE(profiler);
    return init_v8(given);
}

static int connect_v10(int nic, struct wf_plugin_config *config, void *handle, void **sender,
                       void **for_kernels)
{
    RULE(config->traffic_class == WF_PLUGIN_ANY_TRAFFIC_CLASS);
    return connect_v8(nic, handle, sender, for_kernels);
}

static int send_v10(void *sender, void *data, size_t bytes, int tag, void *region, void *event,
                    void **request)
{
    RULE(!event);
    return wire_send(sender, data, bytes, tag, region, request);
}

static int receive_v10(void *receiver, int parts, void **data, size_t *bytes, int *tags,
                       void **regions, void **events, void **request)
{
    RULE(!events[0]);
    return wire_receive(receiver, parts, data, bytes, tags, regions, request);
}

/* clang-format off */
struct wf_plugin_v10 ncclNetPlugin_v10 = {
    "Test", init_v10, count, describe_v9, listen_v8, connect_v10, MIDDLE, send_v10, receive_v10, END };
/* clang-format on */
#endif

#if NEWEST >= 11
#define LIVE 0x11FE

/* A context is allocated, so that a sanitizer sees one that is never finalized. */
static int init_v11(void **context, uint64_t communicator, struct wf_plugin_config *config,
                    wf_plugin_logger given, wf_plugin_profiler profiler)
{
    RULE(communicator && config && given && profiler);
    logger = given;
    if (refusal("init") || !(*context = malloc(sizeof(int))))
        return SYSTEM_ERROR;
    *(int *)*context = LIVE;
    return 0;
}

static int listen_v11(void *context, int nic, void *handle, void **listener)
{
    RULE(*(int *)context == LIVE);
    return listen_v8(nic, handle, listener);
}

static int connect_v11(void *context, int nic, void *handle, void **sender, void **for_kernels)
{
    RULE(*(int *)context == LIVE);
    return connect_v8(nic, handle, sender, for_kernels);
}

static int finalize(void *context)
{
    RULE(*(int *)context == LIVE);
    free(context);
    logger(WF_PLUGIN_INFO, 0, __FILE__, __LINE__, "finalized");
    return 0;
}

/* clang-format off */
struct wf_plugin_v11 ncclNetPlugin_v11 = {
    "Test", init_v11, count, describe_v9, listen_v11, connect_v11, MIDDLE, send_v10, receive_v10, END,
    { NULL }, finalize };
/* clang-format on */

__attribute__((constructor)) static void hollow_out(void)
{
    if (is_chosen("hollow"))
        ncclNetPlugin_v11.end.test = NULL;
}
#endif
