/* comm/suspend.c: releasing a segment's memory, and bringing it back at the same addresses.
 *
 * A GPU's segment goes as a whole, and what the protocols still need of it waits in host memory. On
 * the CPU only the slots go. Memory that is pinned, or that a network writes to, stays. */
#include "comm/suspend.h"

#include <unistd.h>

#include "comm/domains.h"
#include "comm/group.h"
#include "comm/progress.h"

static const char suspending[] = "suspending a communicator";
static const char resuming[] = "resuming a communicator";

struct range {
    uint64_t at, bytes;
};

static char *own_segment(const struct wf_comm *comm)
{
    return wf_mesh_segment(&comm->mesh, comm->rank);
}

/* The slots, but for those of send and receive if they may hold a message. */
static struct range idle_slots(const struct wf_layout *layout, bool has_mail)
{
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t at = wf_round_up(layout->rings[WF_COLLECTIVE_TRAFFIC].slots_at, page);
    uint64_t end = has_mail ? layout->rings[WF_TRANSFER_TRAFFIC].slots_at : layout->segment_bytes;
    return (struct range){ at, wf_max(end / page * page, at) - at };
}

/* On the CPU: whether a send has ended whose receive is yet to be made. */
static bool has_mail(const struct wf_comm *comm)
{
    uint64_t note;
    for (int peer = 0; peer < comm->ranks; peer++)
        if (peer != comm->rank &&
            wf_link_can_receive(wf_link_to(&comm->mesh, WF_TRANSFER_TRAFFIC, 0, peer),
                                comm->cpu.links[peer].received, &note))
            return true;
    return false;
}

struct wf_memory_use wf_comm_memory_use(const struct wf_comm *comm)
{
    const struct wf_layout *layout = &comm->fabric.layout;
    struct wf_memory_use use = { 0 };
    if (comm->fabric.medium == WF_GPU_MEMORY)
        use.releasable_bytes = layout->segment_bytes;
    else if (comm->fabric.medium == WF_HOST_MEMORY)
        use.releasable_bytes = idle_slots(layout, comm->suspension.has_mail).bytes;
    if (!comm->device.gpu)
        use.lasting_bytes = layout->segment_bytes - use.releasable_bytes;
    for (size_t i = 0; i < comm->gpu.buffers.count; i++)
        use.lasting_bytes += comm->gpu.buffers.items[i].bytes;
    use.lasting_bytes += comm->gpu.twin.bytes + comm->device_api.directory.buffer.bytes;
    return use;
}

static uint64_t saved_bytes(const struct wf_layout *layout)
{
    return layout->segment_bytes - idle_slots(layout, true).bytes;
}

/* Copies all but the idle slots between the GPU and the host. */
static enum wf_cause copy_saved(struct wf_comm *comm, bool to_host, struct wf_error *err)
{
    const struct wf_layout *layout = &comm->fabric.layout;
    struct range gap = idle_slots(layout, true);
    uint64_t rest = gap.at + gap.bytes;
    struct range parts[] = { { 0, gap.at }, { rest, layout->segment_bytes - rest } };
    char *host = comm->suspension.saved;
    for (size_t i = 0; i < WF_LENGTH(parts); host += parts[i++].bytes) {
        char *gpu = own_segment(comm) + parts[i].at;
        WF_TRY(WF_CU(err, cuMemcpyAsync, to_host ? host : gpu, to_host ? gpu : host, parts[i].bytes,
                     comm->gpu.module->stream));
        WF_TRY(WF_CU(err, cuStreamSynchronize, comm->gpu.module->stream));
    }
    return WF_OK;
}

static enum wf_cause save(struct wf_comm *comm, struct wf_error *err)
{
    if (comm->fabric.medium == WF_HOST_MEMORY)
        comm->suspension.has_mail = has_mail(comm);
    if (comm->fabric.medium != WF_GPU_MEMORY)
        return WF_OK;
    comm->suspension.saved = malloc(saved_bytes(&comm->fabric.layout));
    return comm->suspension.saved ? copy_saved(comm, true, err)
                                  : wf_fail_memory(err, "a copy of a communicator's memory");
}

static enum wf_cause release(struct wf_comm *comm, struct wf_error *err)
{
    struct range slots = idle_slots(&comm->fabric.layout, comm->suspension.has_mail);
    if (comm->fabric.medium == WF_GPU_MEMORY)
        wf_view_unmap(&comm->view);
    if (comm->fabric.medium != WF_HOST_MEMORY)
        return WF_OK;
    return wf_segment_vacate(own_segment(comm) + slots.at, slots.bytes, err);
}

static bool maps_other_hosts(const struct wf_comm *comm)
{
    for (int rank = 0; comm->device.gpu && rank < comm->ranks; rank++)
        if (!wf_gpu_is_remote(&comm->gpu.routes, rank) && wf_session_is_remote(comm->session, rank))
            return true;
    return false;
}

/* Collective. If any rank maps a segment of another host, all were shared by fabric handle. */
static enum wf_cause meet_when_idle(struct wf_comm *comm, enum wf_cause cause, struct wf_error *err)
{
    bool none_does;
    if (cause == WF_OK)
        cause = wf_comm_await_work(comm, err);
    WF_TRY(wf_session_vote(comm->session, cause, suspending, !maps_other_hosts(comm), &none_does,
                           err));
    comm->suspension.in_fabric = !none_does;
    return WF_OK;
}

static void set_wakefulness(struct wf_comm *comm, enum wf_wakefulness state)
{
    atomic_store_explicit(&comm->wakefulness, state, memory_order_relaxed);
}

static void wake(struct wf_comm *comm)
{
    free(comm->suspension.saved);
    comm->suspension = (struct wf_suspension){ 0 };
    set_wakefulness(comm, WF_AWAKE);
}

/* The ranks meet three times: when nobody writes any more, when all can let go, and when all have,
 * since a segment lasts as long as any mapping of it. */
static enum wf_cause run_suspend(struct wf_job *job, enum wf_cause cause, struct wf_error *err)
{
    struct wf_comm *comm = job->comm;
    struct wf_cu_scope scope;
    cause = wf_job_enter(comm, &scope, cause, err);
    cause = meet_when_idle(comm, cause, err);
    if (cause == WF_OK)
        cause = wf_session_agree(comm->session, save(comm, err), suspending, err);
    if (cause == WF_OK) {
        set_wakefulness(comm, WF_SUSPENDED);
        cause = wf_session_agree(comm->session, release(comm, err), suspending, err);
    } else {
        wake(comm);
    }
    return wf_job_leave(comm, &scope, cause, err);
}

/* Collective, but it may fail on one rank alone. */
static enum wf_cause map_by_descriptor(struct wf_comm *comm, enum wf_cause cause,
                                       struct wf_error *err)
{
    const int8_t *places = comm->gpu.routes.places;
    uint64_t bytes = comm->fabric.layout.segment_bytes;
    int fd = -1, fds[WF_MAX_RANKS], ranks = comm->ranks;
    if (cause == WF_OK)
        cause = wf_segment_create(&comm->device, bytes, &fd, err);
    struct wf_share share = { .step = resuming, .fd = fd, .fds = fds };
    cause = wf_session_gather(comm->session, cause, &share, err);
    wf_close_all(&fd, 1);
    WF_TRY(cause);
    for (int rank = 0; rank < ranks && cause == WF_OK; rank++)
        if (places[rank] != WF_NOT_MAPPED)
            cause = wf_view_map(&comm->view, &comm->device, places[rank], fds[rank], bytes, err);
    wf_close_all(fds, ranks);
    return cause;
}

static enum wf_cause import_peers(struct wf_comm *comm, struct wf_cu_fabric_handle *handles,
                                  struct wf_error *err)
{
    const int8_t *places = comm->gpu.routes.places;
    for (int rank = 0; rank < comm->ranks; rank++)
        if (rank != comm->rank && places[rank] != WF_NOT_MAPPED)
            WF_TRY(wf_domains_import(comm, places[rank], &handles[rank], err));
    return WF_OK;
}

/* The same. A handle does not keep its memory alive, so even a rank that has failed waits until the
 * others have imported. */
static enum wf_cause map_in_fabric(struct wf_comm *comm, enum wf_cause cause, struct wf_error *err)
{
    int place = (uint8_t)comm->gpu.routes.places[comm->rank]; /* Its own is mapped. */
    uint64_t bytes = comm->fabric.layout.segment_bytes;
    struct wf_cu_fabric_handle mine = { 0 }, all[WF_MAX_RANKS];
    struct wf_share share = { resuming, &mine, all, sizeof mine, -1, NULL };
    wf_cu_memory memory;
    if (cause == WF_OK)
        cause = wf_segment_create_in_fabric(&comm->device, bytes, &memory, &mine, err);
    if (cause == WF_OK)
        cause = wf_view_place(&comm->view, &comm->device, place, memory, bytes, err);
    WF_TRY(wf_session_gather(comm->session, cause, &share, err));
    cause = import_peers(comm, all, err);
    WF_TRY(wf_session_agree(comm->session, WF_OK, resuming, err));
    return cause;
}

static enum wf_cause restore(struct wf_comm *comm, enum wf_cause cause, struct wf_error *err)
{
    struct range slots = idle_slots(&comm->fabric.layout, comm->suspension.has_mail);
    if (comm->fabric.medium == WF_HOST_MEMORY && cause == WF_OK)
        return wf_segment_refill(own_segment(comm) + slots.at, slots.bytes, err);
    if (comm->fabric.medium != WF_GPU_MEMORY)
        return cause;
    WF_TRY((comm->suspension.in_fabric ? map_in_fabric : map_by_descriptor)(comm, cause, err));
    return copy_saved(comm, false, err);
}

static enum wf_cause run_resume(struct wf_job *job, enum wf_cause cause, struct wf_error *err)
{
    struct wf_comm *comm = job->comm;
    struct wf_cu_scope scope;
    struct wf_error ignored;
    cause = wf_job_enter(comm, &scope, cause, err);
    cause = wf_session_agree(comm->session, restore(comm, cause, err), resuming, err);
    if (cause == WF_OK) {
        wake(comm);
    } else {
        release(comm, &ignored);
        set_wakefulness(comm, WF_SUSPENDED);
    }
    return wf_job_leave(comm, &scope, cause, err);
}

static void cancel_suspend(struct wf_job *job)
{
    set_wakefulness(job->comm, WF_AWAKE);
}

static void cancel_resume(struct wf_job *job)
{
    set_wakefulness(job->comm, WF_SUSPENDED);
}

static enum wf_cause add_job(struct wf_comm *comm, const struct wf_job_type *type,
                             struct wf_error *err)
{
    struct wf_job *job = wf_job_create(sizeof *job, type, comm, err);
    if (!job)
        return err->cause;
    set_wakefulness(comm, WF_CHANGING);
    return wf_group_add_job(job, err);
}

enum wf_cause wf_comm_suspend(struct wf_comm *comm, struct wf_error *err)
{
    static const struct wf_job_type type = { run_suspend, cancel_suspend, .closes = true };
    WF_TRY(wf_comm_check_usable(comm, err));
    return add_job(comm, &type, err);
}

enum wf_cause wf_comm_resume(struct wf_comm *comm, struct wf_error *err)
{
    static const struct wf_job_type type = { .run = run_resume, .cancel = cancel_resume };
    WF_TRY(wf_comm_check_settled(comm, err));
    WF_TRY(wf_comm_error(comm, err));
    if (wf_comm_wakefulness(comm) != WF_SUSPENDED)
        return wf_fail(err, WF_USAGE, WF_THIS_RANK, "resume it once after each ncclCommSuspend",
                       "comm %p is not suspended", (void *)comm);
    return add_job(comm, &type, err);
}
