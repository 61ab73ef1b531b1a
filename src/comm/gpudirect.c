/* comm/gpudirect.c: whether ranks may use GPUDirect RDMA, its test, and the way back from it.
 *
 * CU_POINTER_ATTRIBUTE_SYNC_MEMOPS is not set on a twin. The driver refuses it for memory from
 * cuMemCreate, and it only concerns synchronous copies, of which none touches a twin. */
#include "comm/gpudirect.h"

#include <string.h>

#include "net/twin.h"
#include "node/rdma.h"

#define LEVEL "WEFT_NET_GDR_LEVEL or NCCL_NET_GDR_LEVEL"

struct attempt {
    struct wf_comm *comm;
    struct wf_net *const *nets;
    int count;
    struct wf_rdma_facts facts;
    enum wf_distance level;
};

static void warn_once(const struct wf_comm *comm, const struct wf_error *why)
{
    static atomic_bool warned;
    if (!atomic_exchange_explicit(&warned, true, memory_order_relaxed))
        wf_log(WF_LOG_ALWAYS, comm->rank,
               "staging network data in host memory, which is slower than GPUDirect RDMA, because "
               "%s%s%s",
               why->what, why->advice[0] ? "; " : "", why->advice);
}

/* Where no adapter could do better, that is no news. */
static void report_refusal(const struct wf_comm *comm, const struct wf_net *net,
                           const struct wf_error *why)
{
    struct wf_rdma_ports ports;
    /* Without a survey, any port may be one that manages a switch. */
    wf_rdma_count(&ports,
                  &(struct wf_survey){ .root = comm->settings.system_root, .switch_ports = 1 });
    if (ports.active > 0 || wf_net_is_rdma(net))
        warn_once(comm, why);
    else
        wf_log(WF_LOG_INFO, comm->rank, "doing without GPUDirect RDMA, because %s", why->what);
}

bool wf_gpudirect_is_wanted(const struct wf_settings *settings)
{
    enum wf_distance level = WF_ANY_DISTANCE;
    wf_distance_parse(settings->gdr_level, &level);
    return level != WF_SAME_DEVICE;
}

/* Where a GPU hangs on its CPU by NVLink, no adapter is nearer than that CPU. */
static enum wf_cause read_level(struct attempt *attempt, struct wf_error *err)
{
    const char *text = attempt->comm->settings.gdr_level;
    attempt->level = attempt->facts.coherent ? WF_SAME_CPU : WF_SEVERAL_SWITCHES;
    if (wf_distance_parse(text, &attempt->level))
        return WF_OK;
    return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, "use LOC, PIX, PXB, PHB, SYS, or 0 to 4",
                   LEVEL " is \"%s\"", text);
}

static enum wf_cause check_place(const struct attempt *attempt, struct wf_error *err)
{
    const struct wf_device *gpu = &attempt->comm->device;
    const struct wf_net *net = attempt->nets[0];
    char name[WF_PCI_NAME_BYTES];
    if (!gpu->facts.shareable || !gpu->facts.rdma)
        return wf_fail(err, WF_CUDA, WF_THIS_RANK, "NCCL_NET_GDR_LEVEL=0 silences this",
                       "the driver does not offer it for GPU %d (%s)", gpu->ordinal,
                       gpu->facts.name);
    wf_device_pci_name(gpu->ordinal, name);
    enum wf_distance distance = wf_net_distance(net, name);
    if (distance <= attempt->level)
        return WF_OK;
    return wf_fail(err, WF_SYSTEM, WF_THIS_RANK,
                   "raise NCCL_NET_GDR_LEVEL (0 silences this), or choose nearer ports with "
                   "NCCL_IB_HCA or the library's own settings",
                   "the PCI path from GPU %d to %s is %s, and the limit is %s", gpu->ordinal,
                   wf_net_name(net), wf_distance_name(distance), wf_distance_name(attempt->level));
}

/* A kernel writes the pattern, the adapters copy it, and the GPU reads it back. */
static enum wf_cause attach_and_test(struct wf_gpu_engine *engine, struct wf_net *net,
                                     const struct wf_twin *twin, struct wf_error *err)
{
    const struct wf_gpu_module *module = engine->module;
    uint64_t pattern[WF_TWIN_TEST_BYTES / sizeof(uint64_t)];
    char *target = twin->base + twin->targets_at;
    assert(sizeof pattern <= twin->targets_at - twin->sources_at);
    for (size_t i = 0; i < WF_LENGTH(pattern); i++)
        pattern[i] = (engine->family + i) * 0x9e3779b97f4a7c15U;
    enum wf_cause cause = WF_CU(err, cuMemsetD8Async, target, 0, sizeof pattern, module->stream);
    if (cause == WF_OK)
        cause = wf_gpu_put(module, twin->base + twin->sources_at, pattern, sizeof pattern,
                           module->stream, err);
    WF_TRY(wf_gpu_finish(module, cause, err));
    WF_TRY(wf_net_attach_twin(net, twin, err));
    cause =
        WF_CU(err, cuMemcpyAsync, engine->routes.staging, target, sizeof pattern, module->stream);
    WF_TRY(wf_gpu_finish(module, cause, err));
    if (memcmp(engine->outside.base + engine->routes.staging_at, pattern, sizeof pattern) == 0)
        return WF_OK;
    return wf_fail(err, WF_SYSTEM, WF_THIS_RANK, "check ACS and the IOMMU with `weft doctor`",
                   "a test write through %s completed, but left other bytes in GPU %d",
                   wf_net_name(net), engine->device->ordinal);
}

/* A coherent GPU gets its flags by another link than the adapter's writes, so whatever it says of
 * their order does not cover both. */
static enum wf_cause make_twin(const struct attempt *attempt, struct wf_error *err)
{
    struct wf_comm *comm = attempt->comm;
    struct wf_gpu_engine *engine = &comm->gpu;
    const struct wf_rdma_facts *facts = &attempt->facts;
    WF_TRY(check_place(attempt, err));
    WF_TRY(wf_buffer_create(&engine->twin, &comm->device, engine->outside.stride, err));
    struct wf_twin twin = {
        .memory = &engine->twin,
        .base = engine->twin.base,
        .sources_at = engine->routes.staging_at,
        .targets_at = engine->routes.landing_at,
        .dma_buf = facts->dma_buf && comm->settings.dma_buf ? wf_buffer_dma_buf(&engine->twin) : -1,
        .needs_flush = !facts->orders_writes || facts->coherent || comm->settings.force_flush,
    };
    enum wf_cause cause = WF_OK;
    for (int i = 0; i < attempt->count && cause == WF_OK; i++)
        cause = attach_and_test(engine, attempt->nets[i], &twin, err);
    wf_close_all(&twin.dma_buf, 1);
    return cause;
}

/* False if this rank cannot have one or is not meant to. */
static bool try_twin(struct attempt *attempt)
{
    struct wf_error why;
    if (!wf_gpudirect_is_wanted(&attempt->comm->settings))
        return false;
    for (int i = 0; i < attempt->count; i++) {
        if (wf_net_offer_twin(attempt->nets[i], &why) != WF_OK) {
            report_refusal(attempt->comm, attempt->nets[i], &why);
            return false;
        }
    }
    if (read_level(attempt, &why) == WF_OK && make_twin(attempt, &why) == WF_OK)
        return true;
    warn_once(attempt->comm, &why);
    return false;
}

static void drop_twin(const struct attempt *attempt)
{
    for (int i = 0; i < attempt->count; i++)
        wf_net_detach_twin(attempt->nets[i]);
    wf_buffer_destroy(&attempt->comm->gpu.twin);
}

enum wf_cause wf_gpudirect_open(struct wf_comm *comm, struct wf_net *const *nets, int count,
                                struct wf_error *err)
{
    if (!wf_net_takes_twin(nets[0])) /* It was asked for, or has had its own warning. */
        return WF_OK;
    struct attempt attempt = { .comm = comm,
                               .nets = nets,
                               .count = count,
                               .facts = wf_device_rdma_facts(comm->device.ordinal) };
    bool works = try_twin(&attempt), votes[WF_MAX_RANKS];
    struct wf_share share = { "testing GPUDirect RDMA", &works, votes, sizeof works, -1, NULL };
    WF_TRY(wf_session_gather(comm->session, WF_OK, &share, err));
    const bool *against = memchr(votes, false, (size_t)comm->ranks);
    if (against) {
        wf_log(WF_LOG_INFO, comm->rank, "not using GPUDirect RDMA, because rank %d does not",
               (int)(against - votes));
        drop_twin(&attempt);
        return WF_OK;
    }
    for (int i = 0; i < count; i++)
        WF_TRY(wf_net_share_twin(nets[i], err));
    wf_gpu_engine_use_twin(&comm->gpu);
    return WF_OK;
}
