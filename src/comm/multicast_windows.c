/* comm/multicast_windows.c: binding a window at the same offset of the object on all ranks. */
#include <inttypes.h>

#include "comm/multicast.h"
#include "comm/multicast_attempt.h"

/* Only whole granules of one allocation on this rank's own GPU can be bound. */
static struct wf_claim claim_for(const struct wf_comm *comm, const struct wf_window *window)
{
    uint64_t granule = comm->multicast.granule;
    size_t capacity;
    void *base;
    int ordinal;
    if (!window->view.base ||
        WF_CU_CODE(cuMemGetAddressRange, &base, &capacity, window->origin) != WF_CU_SUCCESS ||
        WF_CU_CODE(cuPointerGetAttribute, &ordinal, WF_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                   window->origin) != WF_CU_SUCCESS)
        return (struct wf_claim){ 0 };
    uint64_t offset = (uint64_t)(window->start - window->origin);
    uint64_t end = wf_round_up(offset + window->bytes, granule);
    if (ordinal != comm->device.ordinal || end > capacity)
        return (struct wf_claim){ 0 };
    return (struct wf_claim){ offset, end - offset / granule * granule, 0 };
}

static bool claims_match(const struct wf_attempt *attempt)
{
    const struct wf_claim *mine = &attempt->mine.claim;
    for (int rank = 0; rank < attempt->comm->ranks; rank++)
        if (attempt->all[rank].claim.offset != mine->offset ||
            attempt->all[rank].claim.bytes != mine->bytes)
            return false;
    return mine->bytes > 0;
}

/* Collective. Ranks release windows at their own pace, so each proposes its first free offset from
 * the highest proposal so far, until all have the same. */
static enum wf_cause agree_on_room(struct wf_attempt *attempt, struct wf_error *err)
{
    const struct wf_multicast *multicast = &attempt->comm->multicast;
    struct wf_claim *claim = &attempt->mine.claim;
    for (bool agreed = false; !agreed;) {
        enum wf_cause verdict = WF_OK;
        claim->room = wf_multicast_find_room(multicast, claim->room, claim->bytes);
        if (claim->room == WF_NO_ROOM)
            verdict = wf_fail(&attempt->mine.trouble, WF_USAGE, WF_THIS_RANK, NULL,
                              "other windows leave no room for %" PRIu64 " bytes among the %" PRIu64
                              " of the multicast object",
                              claim->bytes, multicast->bytes);
        WF_TRY(wf_attempt_vote(attempt, verdict, err));
        agreed = true;
        for (int rank = 0; rank < attempt->comm->ranks; rank++) {
            agreed = agreed && attempt->all[rank].claim.room == attempt->all[0].claim.room;
            claim->room = wf_max(claim->room, attempt->all[rank].claim.room);
        }
    }
    return WF_OK;
}

/* Collective. */
static enum wf_cause bind_window(struct wf_attempt *attempt, struct wf_window *window,
                                 struct wf_error *err)
{
    struct wf_multicast *multicast = &attempt->comm->multicast;
    const struct wf_claim *claim = &attempt->mine.claim;
    attempt->mine.claim = claim_for(attempt->comm, window);
    WF_TRY(wf_attempt_vote(attempt, WF_OK, err));
    if (!claims_match(attempt)) {
        wf_log_about(
            WF_LOG_INFO, WF_MULTICAST_TOPICS, attempt->comm->rank,
            "a window has no multicast: it is not at the same offset, and of the same size, in "
            "memory like that of ncclMemAlloc on every rank");
        return WF_OK;
    }
    WF_TRY(wf_attempt_vote_on_health(attempt, err));
    WF_TRY(agree_on_room(attempt, err));
    uint64_t lead = claim->offset % multicast->granule;
    struct wf_bind_request request = { .origin = window->origin,
                                       .skip = claim->offset - lead,
                                       .bytes = claim->bytes,
                                       .offset = claim->room,
                                       .key = window->view.base };
    WF_TRY(wf_attempt_vote(
        attempt, wf_multicast_bind(multicast, &request, &window->binding, &attempt->mine.trouble),
        err));
    window->multicast = multicast->base + claim->room + lead;
    return WF_OK;
}

enum wf_cause wf_comm_bind_window(struct wf_comm *comm, struct wf_window *window,
                                  struct wf_error *err)
{
    struct wf_multicast *multicast = &comm->multicast;
    if (!multicast->base)
        return WF_OK;
    struct wf_attempt attempt = wf_attempt_begin(comm, "binding a window for multicast");
    enum wf_cause cause = bind_window(&attempt, window, err);
    if (attempt.against) {
        wf_attempt_explain(&attempt, "a window goes",
                           multicast->warned ? WF_LOG_INFO : WF_LOG_ALWAYS, NULL, 0);
        multicast->warned = true;
    }
    wf_attempt_end(&attempt);
    if (cause != WF_OK) {
        wf_binding_release(window->binding);
        window->binding = NULL;
    }
    return attempt.against ? WF_OK : cause;
}
