/* net/verbs.c: the back end for InfiniBand and RoCE, as far as it builds without their headers. */
#include "net/backend.h"
#include "net/foreign.h"
#include "net/nics.h"
#include "node/rdma_rails.h"

#ifdef WF_HAVE_VERBS
#include "net/verbs_state.h"
#else
static enum wf_cause wf_verbs_create(const struct wf_net_request *request,
                                     const struct wf_rails *rails, struct wf_net **out,
                                     struct wf_error *err)
{
    (void)request, (void)rails, (void)out;
    return wf_fail(err, WF_SYSTEM, WF_THIS_RANK, "install libibverbs-dev, and build Weft again",
                   "this host has active RDMA ports, but Weft was built without their headers");
}
#endif

#define RAIL_DESCRIPTORS 3  /* commands, events and completions */
#define SPARE_DESCRIPTORS 4 /* for reading /sys and loading libraries */

/* Without them, ports and libraries would seem to be missing. */
static enum wf_cause check_descriptors(int rails, struct wf_error *err)
{
    if (wf_foreign_has_descriptors(RAIL_DESCRIPTORS * rails + SPARE_DESCRIPTORS))
        return WF_OK;
    return wf_fail_errno(err, "cannot open the RDMA ports");
}

static enum wf_cause open_verbs(const struct wf_net_request *request, bool wanted,
                                struct wf_net **out, struct wf_error *err)
{
    const struct wf_settings *settings = request->settings;
    char gpu[WF_PCI_NAME_BYTES];
    struct wf_rails rails;
    if (settings->ib_disable && wanted)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, "unset one of them",
                       "WEFT_NET or NCCL_NET asks for verbs, which NCCL_IB_DISABLE or "
                       "WEFT_IB_DISABLE forbids");
    if (settings->ib_disable || !wf_rails_may_exist(settings))
        return WF_OK;
    wf_nics_name_gpu(request, gpu);
    WF_TRY(check_descriptors(0, err));
    WF_TRY(wf_rails_find(&rails, settings, gpu, err));
    if (!rails.usable)
        return WF_OK;
    WF_TRY(check_descriptors(__builtin_popcount(rails.usable), err));
    return wf_verbs_create(request, &rails, out, err);
}

const struct wf_backend wf_verbs_backend = {
    .name = "verbs",
    .tended = true, /* to answer a peer that connects, and to refill the receive queues */
    .offloads = true,
    .open = open_verbs,
#ifdef WF_HAVE_VERBS
    .start = wf_verbs_run_trial,
    .close = wf_verbs_close,
    .put = wf_verbs_put,
    .lend = wf_verbs_lend,
    .flush = wf_verbs_flush,
    .receive = wf_verbs_receive,
    .is_sending = wf_verbs_is_sending,
    .is_arriving = wf_verbs_is_arriving,
    .prepare_sleep = wf_verbs_prepare_sleep,
    .hear = wf_verbs_hear,
    .twin = { .distance = wf_verbs_distance,
              .attach = wf_verbs_attach_twin,
              .detach = wf_verbs_detach_twin,
              .share = wf_verbs_share_twin,
              .lend = wf_verbs_lend_twin },
#endif
};
