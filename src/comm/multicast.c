/* comm/multicast.c: whether a communicator can have multicast, and making and testing its object.
 */
#include "comm/multicast.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "comm/multicast_attempt.h"
#include "gpu/multicast.h"

enum { SETTING_OFF, SETTING_INSISTS, SETTING_AUTO };

struct offer {
    struct wf_cu_uuid uuid;
    uint64_t memory_bytes;
    struct wf_locals locals;
    int32_t setting;
    bool offered, has_kernels;
};

static struct offer make_offer(const struct wf_comm *comm)
{
    struct offer offer;
    memset(&offer, 0, sizeof offer);
    offer.uuid = comm->device.facts.uuid;
    offer.memory_bytes = comm->device.facts.memory_bytes;
    offer.setting = (int32_t)comm->settings.multicast;
    offer.offered = offer.setting != SETTING_OFF && comm->device.facts.architecture >= 90 &&
                    wf_device_offers_multicast(comm->device.ordinal);
    offer.has_kernels = comm->gpu.module->run_multicast != NULL;
    offer.locals = wf_session_locals(comm->session);
    return offer;
}

/* Always true. */
__attribute__((format(printf, 2, 3))) static bool refuse(struct wf_multicast *multicast,
                                                         const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(multicast->why_not, sizeof multicast->why_not, format, arguments);
    va_end(arguments);
    return true;
}

static bool refuse_at_once(struct wf_comm *comm)
{
    if (!comm->device.gpu)
        return refuse(&comm->multicast, "the ranks work on the CPU");
    if (comm->ranks < 2)
        return refuse(&comm->multicast, "the communicator has only one rank");
    if (comm->fabric.medium != WF_GPU_MEMORY)
        return refuse(&comm->multicast, "the GPUs do not map each other's memory");
    return false;
}

/* The ranks of a host must be what kernels know as their load-and-store team. */
static bool refuse_offers(struct wf_multicast *multicast, const struct offer *offers, int ranks)
{
    int width = offers[0].locals.count;
    for (int rank = 0; rank < ranks; rank++) {
        if (offers[rank].setting == SETTING_OFF)
            return refuse(multicast, "NCCL_NVLS_ENABLE is 0 on rank %d", rank);
        if (!offers[rank].offered)
            return refuse(multicast, "the GPU or the driver of rank %d does not offer it", rank);
        if (!offers[rank].has_kernels)
            return refuse(multicast, "rank %d's Weft was not built for sm_90 or later", rank);
        if (width < 2 || width > WF_MAX_MULTICAST_RANKS || offers[rank].locals.count != width ||
            offers[rank].locals.first != rank - rank % width)
            return refuse(
                multicast,
                "the hosts do not all have one number, from 2 to %d, of consecutive ranks",
                WF_MAX_MULTICAST_RANKS);
        for (int other = offers[rank].locals.first; other < rank; other++)
            if (memcmp(&offers[rank].uuid, &offers[other].uuid, sizeof offers->uuid) == 0)
                return refuse(multicast, "ranks %d and %d share a GPU", other, rank);
    }
    return false;
}

/* Collective. The first rank of each host makes the object for it. */
static enum wf_cause share_object(struct wf_attempt *attempt, int ranks, uint64_t bytes,
                                  struct wf_error *err)
{
    struct wf_comm *comm = attempt->comm;
    struct wf_error *trouble = &attempt->mine.trouble;
    int fd = -1, fds[WF_MAX_RANKS], first = comm->rank - comm->rank % ranks;
    enum wf_cause verdict =
        wf_multicast_prepare(&comm->multicast, &comm->device, ranks, bytes, trouble);
    if (verdict == WF_OK && comm->rank == first)
        verdict = wf_multicast_create(&comm->multicast, &fd, trouble);
    enum wf_cause cause = wf_attempt_vote_with(attempt, verdict, fd, fds, err);
    wf_close_all(&fd, 1);
    WF_TRY(cause);
    verdict = wf_multicast_join(&comm->multicast, fds[first], trouble);
    wf_close_all(fds, comm->ranks);
    return wf_attempt_vote(attempt, verdict, err);
}

/* What the self-test holds. */
struct trial {
    struct wf_buffer buffer;
    struct wf_binding *binding;
};

static enum wf_cause prepare_trial(struct wf_comm *comm, struct trial *trial, struct wf_error *err)
{
    struct wf_multicast *multicast = &comm->multicast;
    WF_TRY(wf_multicast_map(multicast, err));
    WF_TRY(wf_buffer_create(&trial->buffer, &comm->device, multicast->granule, err));
    struct wf_bind_request request = { .origin = trial->buffer.base, .bytes = multicast->granule };
    WF_TRY(wf_multicast_bind(multicast, &request, &trial->binding, err));
    return wf_gpu_multicast_fill(&comm->gpu, multicast, trial->buffer.base, err);
}

/* Collective. */
static enum wf_cause run_trial(struct wf_attempt *attempt, struct trial *trial,
                               struct wf_error *err)
{
    struct wf_comm *comm = attempt->comm;
    struct wf_error *trouble = &attempt->mine.trouble;
    WF_TRY(wf_attempt_vote(attempt, prepare_trial(comm, trial, trouble), err));
    WF_TRY(
        wf_attempt_vote(attempt, wf_gpu_multicast_sum(&comm->gpu, &comm->multicast, trouble), err));
    return wf_attempt_vote(
        attempt, wf_gpu_multicast_verify(&comm->gpu, &comm->multicast, trial->buffer.base, trouble),
        err);
}

/* Collective. Windows may take as much as a GPU has. */
static enum wf_cause set_up(struct wf_attempt *attempt, const struct offer *offers,
                            struct wf_error *err)
{
    struct trial trial = { 0 };
    uint64_t bytes = 0;
    for (int rank = 0; rank < attempt->comm->ranks; rank++)
        bytes = wf_max(bytes, offers[rank].memory_bytes);
    WF_TRY(wf_attempt_vote_on_health(attempt, err));
    WF_TRY(share_object(attempt, offers[0].locals.count, bytes, err));
    enum wf_cause cause = run_trial(attempt, &trial, err);
    wf_binding_release(trial.binding);
    wf_buffer_destroy(&trial.buffer);
    return cause;
}

/* Collective. */
static enum wf_cause accept_offers(struct wf_comm *comm, const struct offer *offers,
                                   struct wf_error *err)
{
    struct wf_multicast *multicast = &comm->multicast;
    struct wf_attempt attempt = wf_attempt_begin(comm, "setting up multicast");
    wf_monitor_set_step(&comm->monitor, attempt.step);
    enum wf_cause cause = set_up(&attempt, offers, err);
    if (attempt.against)
        wf_attempt_explain(&attempt, "going on", WF_LOG_ALWAYS, multicast->why_not,
                           sizeof multicast->why_not);
    wf_attempt_end(&attempt);
    if (cause != WF_OK) {
        wf_multicast_destroy(multicast);
        return attempt.against ? WF_OK : cause;
    }
    bool insisted = true;
    for (int rank = 0; rank < comm->ranks; rank++)
        insisted = insisted && offers[rank].setting == SETTING_INSISTS;
    wf_gpu_multicast_adopt(&comm->gpu, multicast, insisted);
    wf_log_about(WF_LOG_INFO, WF_MULTICAST_TOPICS, comm->rank,
                 "multicast among %d GPUs has passed its test", multicast->ranks);
    return WF_OK;
}

/* Only one who has asked for multicast wants to hear of it, and not for each communicator. */
static void log_refusal(const struct wf_comm *comm)
{
    static atomic_flag told = ATOMIC_FLAG_INIT;
    if (!comm->device.gpu || comm->ranks < 2)
        return;
    bool warns = comm->rank == 0 && comm->settings.multicast == SETTING_INSISTS &&
                 !atomic_flag_test_and_set_explicit(&told, memory_order_relaxed);
    wf_log_about(warns ? WF_LOG_ALWAYS : WF_LOG_INFO, WF_MULTICAST_TOPICS, comm->rank,
                 "%sthere is no multicast, because %s", warns ? "NCCL_NVLS_ENABLE is 1, but " : "",
                 comm->multicast.why_not);
}

enum wf_cause wf_comm_open_multicast(struct wf_comm *comm, struct wf_error *err)
{
    if (!refuse_at_once(comm)) {
        struct offer mine = make_offer(comm), offers[WF_MAX_RANKS];
        struct wf_share share = { "asking about multicast", &mine, offers, sizeof mine, -1, NULL };
        WF_TRY(wf_session_gather(comm->session, WF_OK, &share, err));
        if (!refuse_offers(&comm->multicast, offers, comm->ranks))
            return accept_offers(comm, offers, err);
    }
    log_refusal(comm);
    return WF_OK;
}
