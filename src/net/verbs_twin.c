/* net/verbs_twin.c: registering a GPU's memory with the adapters, and flushing their writes to it.
 *
 * A receive's completion reaches the host by another path than the writes before it reach the GPU,
 * so it does not vouch for them. A read does, since on PCIe it cannot pass that adapter's writes.
 * Each rail has a queue pair that is connected to itself, for such reads and for the test. */
#include <string.h>

#include "base/clock.h"
#include "net/verbs_state.h"

#define TEST_SLEEP_NS WF_MS

enum wf_distance wf_verbs_distance(const struct wf_net *net, const char *gpu)
{
    const struct wf_verbs *verbs = (const struct wf_verbs *)net;
    const char *root = net->request.settings->system_root;
    uint64_t farthest = WF_SAME_DEVICE;
    for (int i = 0; i < verbs->rail_count; i++) {
        char adapter[WF_PCI_NAME_BYTES];
        wf_rail_pci_name(root, verbs->rails[i]->place.device, adapter);
        farthest = wf_max(farthest, wf_distance_between(root, gpu, adapter));
    }
    return (enum wf_distance)farthest;
}

static struct ibv_mr *enroll(const struct wf_verbs_rail *rail, const struct wf_twin *twin,
                             uint64_t begin, uint64_t end, unsigned access)
{
    char *base = twin->base + begin;
    if (twin->dma_buf < 0)
        return wf_ibv_register(rail->domain, base, end - begin, access);
    return wf_ibv.reg_dmabuf_mr(rail->domain, begin, end - begin, (uintptr_t)base, twin->dma_buf,
                                (int)access);
}

static void withdraw_all(struct wf_verbs_rail *rail)
{
    struct ibv_mr **regions[] = { &rail->twin.probe, &rail->twin.sources, &rail->twin.targets };
    for (size_t i = 0; i < WF_LENGTH(regions); i++) {
        if (*regions[i])
            wf_ibv.dereg_mr(*regions[i]);
        *regions[i] = NULL;
    }
}

struct enrollment {
    struct wf_verbs_rail *rail;
    struct wf_twin twin;
    uint64_t bytes;
};

/* The page that a flush reads keeps PCIe's strict order. */
static enum wf_cause enroll_all(void *context, int dma_buf, struct wf_error *err)
{
    const unsigned relaxed = IBV_ACCESS_RELAXED_ORDERING,
                   writable = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
    struct enrollment *it = context;
    struct wf_verbs_rail *rail = it->rail;
    struct wf_twin *twin = &it->twin;
    twin->dma_buf = dma_buf;
    if ((rail->twin.probe = enroll(rail, twin, 0, twin->sources_at, IBV_ACCESS_REMOTE_READ)) &&
        (rail->twin.sources = enroll(rail, twin, twin->sources_at, twin->targets_at, relaxed)) &&
        (rail->twin.targets = enroll(rail, twin, twin->targets_at, it->bytes, writable | relaxed)))
        return WF_OK;
    wf_fail(err, WF_SYSTEM, WF_THIS_RANK, NULL, "%m");
    withdraw_all(rail);
    return WF_SYSTEM;
}

static enum wf_cause register_twin(const struct wf_verbs *verbs, struct wf_verbs_rail *rail,
                                   struct wf_error *err)
{
    struct enrollment enrollment = { rail, verbs->twin, verbs->net.request.segment_bytes };
    int dma_buf = wf_ibv.reg_dmabuf_mr ? verbs->twin.dma_buf : -1;
    return wf_twin_register(&verbs->net, rail->name, &dma_buf, enroll_all, &enrollment, err);
}

/* No flag may land any more, whoever sent it, so all links end. */
static void fail_loop(struct wf_verbs *verbs, const struct wf_verbs_rail *rail, const char *how)
{
    struct wf_error why;
    if (verbs->loop_failure.cause != WF_OK)
        return;
    wf_fail(&verbs->loop_failure, WF_SYSTEM, WF_THIS_RANK, WF_TWIN_PATH_ADVICE,
            "%s cannot reach the GPU's memory (%s)", rail->name, how);
    wf_fail(&why, WF_SYSTEM, WF_THIS_RANK, WF_TWIN_PATH_ADVICE, "on rank %d, %s",
            verbs->net.request.rank, verbs->loop_failure.what);
    for (int peer = 0; verbs->dam.begun > 0 && peer < verbs->net.request.ranks; peer++)
        if (verbs->links[peer].state != WF_LINK_UNUSED)
            wf_verbs_fail(verbs, &verbs->links[peer], &why);
}

static void post_on_loop(struct wf_verbs *verbs, struct wf_verbs_rail *rail,
                         enum ibv_wr_opcode opcode, struct ibv_sge local, uint64_t remote_at,
                         uint32_t remote_key)
{
    struct ibv_send_wr *refused,
        request = { .wr_id = WF_VERBS_LOOP_ID,
                    .sg_list = &local,
                    .num_sge = 1,
                    .opcode = opcode,
                    .wr.rdma = { (uintptr_t)verbs->twin.base + remote_at, remote_key } };
    int code = abs(ibv_post_send(rail->twin.loop.pair, &request, &refused));
    if (code)
        fail_loop(verbs, rail, strerror(code));
    else
        rail->twin.loop.in_flight++;
}

static void post_read(struct wf_verbs *verbs, struct wf_verbs_rail *rail)
{
    const struct ibv_mr *pool = wf_registrations_find(&rail->registrations, verbs->sink, 1);
    struct ibv_sge into = { (uintptr_t)verbs->sink, WF_VERBS_SINK_BYTES, pool->lkey };
    post_on_loop(verbs, rail, IBV_WR_RDMA_READ, into, 0, rail->twin.probe->rkey);
}

static const struct wf_verbs_rail *busy_loop(const struct wf_verbs *verbs)
{
    for (int i = 0; i < verbs->rail_count; i++)
        if (verbs->rails[i]->twin.loop.in_flight > 0)
            return verbs->rails[i];
    return NULL;
}

/* Some providers still deliver the completions of a queue pair that has been destroyed. */
void wf_verbs_complete_loop(struct wf_verbs *verbs, struct wf_verbs_rail *rail,
                            enum ibv_wc_status status)
{
    if (!rail->twin.loop.pair)
        return;
    rail->twin.loop.in_flight--;
    if (status != IBV_WC_SUCCESS)
        fail_loop(verbs, rail, wf_ibv.wc_status_str(status));
}

void wf_verbs_advance_flush(struct wf_verbs *verbs)
{
    struct wf_note_dam *dam = &verbs->dam;
    if (dam->finished == dam->wanted || busy_loop(verbs) || verbs->loop_failure.cause != WF_OK)
        return;
    wf_note_finish_flush(dam, &verbs->net);
    if (wf_note_begin_flush(dam))
        for (int i = 0; i < verbs->rail_count; i++)
            post_read(verbs, verbs->rails[i]);
}

/* Each rail writes its part with the keys that puts will use, and flushes it. */
static enum wf_cause copy_pattern(struct wf_verbs *verbs, struct wf_error *err)
{
    const struct wf_twin *twin = &verbs->twin;
    uint64_t since_ns = wf_now_ns(), rails = (uint64_t)verbs->rail_count;
    for (uint64_t i = 0; i < rails; i++) {
        struct wf_verbs_rail *rail = verbs->rails[i];
        uint64_t at = WF_TWIN_TEST_BYTES * i / rails, end = WF_TWIN_TEST_BYTES * (i + 1) / rails;
        struct ibv_sge from = { (uintptr_t)twin->base + twin->sources_at + at, (uint32_t)(end - at),
                                rail->twin.sources->lkey };
        post_on_loop(verbs, rail, IBV_WR_RDMA_WRITE, from, twin->targets_at + at,
                     rail->twin.targets->rkey);
        post_read(verbs, rail);
    }
    for (const struct wf_verbs_rail *rail;
         verbs->loop_failure.cause == WF_OK && (rail = busy_loop(verbs)); wf_verbs_poll(verbs)) {
        if (wf_control_elapsed_ns(since_ns) > wf_net_test_patience_ns(&verbs->net))
            fail_loop(verbs, rail, "a test write has not ended");
        nanosleep(&(struct timespec){ .tv_nsec = TEST_SLEEP_NS }, NULL);
    }
    if (verbs->loop_failure.cause != WF_OK)
        *err = verbs->loop_failure;
    return verbs->loop_failure.cause;
}

enum wf_cause wf_verbs_attach_twin(struct wf_net *net, const struct wf_twin *twin,
                                   struct wf_error *err)
{
    struct wf_verbs *verbs = (struct wf_verbs *)net;
    verbs->twin = *twin;
    verbs->dam.in_use = twin->needs_flush;
    if (!(verbs->twin_cards = calloc((size_t)net->request.ranks, sizeof *verbs->twin_cards)))
        return wf_fail_memory(err, "the keys of the peers' GPUs");
    for (int i = 0; i < verbs->rail_count; i++) {
        WF_TRY(register_twin(verbs, verbs->rails[i], err));
        WF_TRY(wf_verbs_create_loop(verbs, verbs->rails[i], err));
    }
    return copy_pattern(verbs, err);
}

void wf_verbs_detach_twin(struct wf_net *net)
{
    struct wf_verbs *verbs = (struct wf_verbs *)net;
    for (int i = 0; i < verbs->rail_count; i++) {
        struct wf_verbs_rail *rail = verbs->rails[i];
        if (rail->twin.loop.pair)
            wf_ibv.destroy_qp(rail->twin.loop.pair);
        rail->twin.loop = (struct wf_verbs_lane){ 0 };
        withdraw_all(rail);
    }
    free(verbs->twin_cards);
    free(verbs->dam.held.items);
    verbs->twin_cards = NULL;
    verbs->dam = (struct wf_note_dam){ 0 };
}

enum wf_cause wf_verbs_share_twin(struct wf_net *net, struct wf_error *err)
{
    struct wf_verbs *verbs = (struct wf_verbs *)net;
    struct wf_verbs_twin_card mine = { .base = (uintptr_t)verbs->twin.base,
                                       .needs_flush = verbs->twin.needs_flush };
    for (int i = 0; i < verbs->rail_count; i++)
        mine.keys[i] = verbs->rails[i]->twin.targets->rkey;
    struct wf_share share = {
        "sharing the keys of GPU memory", &mine, verbs->twin_cards, sizeof mine, -1, NULL
    };
    return wf_session_gather(net->request.session, WF_OK, &share, err);
}
