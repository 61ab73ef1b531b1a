/* comm/init.c: the job behind init and grow. A rank joins before it touches the driver, so that one
 * that is stuck in there can be named. */
#include "comm/init.h"

#include "base/roll_call.h"
#include "base/settings_log.h"
#include "comm/announce.h"
#include "comm/connect.h"
#include "comm/group.h"
#include "control/control.h"
#include "control/growth.h"

enum wf_cause wf_settings_adopt(struct wf_settings *settings, struct wf_error *err)
{
    struct wf_network_choice network;
    wf_roll_call_answer(); /* Every interface comes by here before its first work. */
    WF_TRY(wf_settings_load(settings, err));
    WF_TRY(wf_network_choice_read(settings, &network, err));
    wf_control_choose_network(&network);
    return WF_OK;
}

struct init_job {
    struct wf_job job;
    void **handle;
    struct wf_launch launch;
    bool meets_later; /* in the job, where waiting for rank 0 holds up no other rank */
    bool offers;      /* `id` to the others */
    struct wf_id id;
    struct init_job *next_later;
    struct wf_comm *parent; /* of a grow; holds a reference until the ranks have met */
    struct wf_growth growth;
};

/* The jobs that have yet to meet, under the control lock. */
static struct init_job *later;
static unsigned later_generation;

/* Two that ask for the same id at once could each get the other's communicator. */
static enum wf_cause put_off(struct init_job *init, struct wf_error *err)
{
    wf_control_lock();
    if (later_generation != wf_control_generation())
        later = NULL;
    later_generation = wf_control_generation();
    const struct init_job *twin = later;
    while (twin && (wf_launch_label(&twin->launch) != wf_launch_label(&init->launch) ||
                    twin->launch.rank != init->launch.rank))
        twin = twin->next_later;
    if (!twin) {
        init->next_later = later;
        later = init;
    }
    wf_control_unlock();
    return twin ? wf_fail(err, WF_USAGE, WF_THIS_RANK, "let one init end before the next begins",
                          "NCCL_COMM_ID gives two inits of rank %d the same id at once",
                          init->launch.rank)
                : WF_OK;
}

static void forget_later(const struct init_job *init)
{
    wf_control_lock();
    struct init_job **at = &later;
    while (*at && *at != init)
        at = &(*at)->next_later;
    if (*at)
        *at = init->next_later;
    wf_control_unlock();
}

static enum wf_cause check_monitor(void *monitor, struct wf_error *err)
{
    return wf_monitor_check(monitor, false, err);
}

static enum wf_cause pass_id(struct init_job *init, struct wf_error *err)
{
    struct wf_comm *comm = init->job.comm;
    struct wf_launch_patience patience = { (uint64_t)comm->settings.init_timeout_ms,
                                           "WEFT_INIT_TIMEOUT", check_monitor, &comm->monitor };
    enum wf_launch_user user = comm->config.for_nvshmem ? WF_FOR_NVSHMEM
                               : comm->config.for_shmem ? WF_FOR_SHMEM
                                                        : WF_FOR_NCCL;
    return wf_launch_pass(&init->launch, user, &comm->settings, &patience,
                          (unsigned char *)&init->id, err);
}

static enum wf_cause get_id(struct init_job *init, struct wf_error *err)
{
    struct wf_comm *comm = init->job.comm;
    if (init->parent) {
        wf_monitor_set_step(&comm->monitor, "waiting for the id of the grow");
        return wf_growth_await_id(&init->growth, comm->session,
                                  (uint64_t)comm->settings.init_timeout_ms, &init->id, err);
    }
    if (comm->rank != 0) {
        wf_monitor_set_step(&comm->monitor, "waiting for the id from rank 0");
        WF_TRY(pass_id(init, err));
        struct wf_id bytes = init->id;
        return wf_id_read(&bytes, &init->id, err);
    }
    wf_monitor_set_step(&comm->monitor, "handing out the id");
    WF_TRY(wf_root_create(&init->id, err));
    init->offers = pass_id(init, err) == WF_OK;
    if (init->offers)
        return WF_OK;
    wf_root_release(&init->id);
    return err->cause;
}

/* For a rank that fails before it has joined, and so has no session to tell the others. */
static enum wf_cause tell_root(const struct wf_id *id, int rank, int ranks,
                               const struct wf_error *err)
{
    if (id)
        wf_root_abandon(id, rank, ranks, err);
    return err->cause;
}

static enum wf_cause join(struct init_job *init, const struct wf_id *id, struct wf_error *err)
{
    struct wf_comm *comm = init->job.comm;
    if (!id) {
        WF_TRY(get_id(init, err));
        id = &init->id;
    }
    return wf_monitor_join(&comm->monitor, id, err) == WF_OK
               ? WF_OK
               : tell_root(id, comm->rank, comm->ranks, err);
}

static void release_parent(struct init_job *init)
{
    if (init->parent)
        wf_comm_release(init->parent);
    init->parent = NULL;
}

static void end_meeting(struct init_job *init)
{
    forget_later(init);
    release_parent(init);
    if (init->offers)
        wf_launch_withdraw((const unsigned char *)&init->id);
}

static void give_up(struct wf_job *job)
{
    *((struct init_job *)job)->handle = NULL;
    wf_comm_close(job->comm);
}

static void cancel_init(struct wf_job *job)
{
    struct wf_error why;
    wf_fail(&why, WF_USAGE, WF_THIS_RANK, "look at that rank's first error",
            "the group with its init was dropped");
    end_meeting((struct init_job *)job);
    wf_session_abandon(job->comm->session, &why);
    give_up(job);
}

static enum wf_cause run_init(struct wf_job *job, enum wf_cause cause, struct wf_error *err)
{
    struct init_job *init = (struct init_job *)job;
    struct wf_comm *comm = job->comm;
    if (cause == WF_OK && init->meets_later)
        cause = join(init, NULL, err);
    forget_later(init);
    wf_monitor_set_step(&comm->monitor, "waiting for the other ranks to join");
    if (cause == WF_OK)
        cause = init->parent ? wf_growth_await_members(&init->growth, comm->session, err)
                             : wf_session_await_members(comm->session, err);
    release_parent(init);
    if (cause == WF_OK && comm->config.for_nvshmem)
        wf_monitor_set_step(&comm->monitor, "yet to make its first call on a GPU");
    else if (cause == WF_OK)
        cause = wf_comm_connect(comm, err);
    if (cause == WF_OK)
        return WF_OK;
    end_meeting(init);
    wf_monitor_abandon(&comm->monitor, err);
    if (comm->config.blocking)
        give_up(job);
    return err->cause;
}

static enum wf_cause begin(struct init_job *init, const struct wf_init_request *request,
                           struct wf_error *err)
{
    struct wf_comm *comm = init->job.comm;
    const struct wf_id *id = request->id;
    uint64_t label = id ? id->root.label : request->launch ? wf_launch_label(request->launch) : 0;
    if (request->parent) {
        wf_comm_retain(init->parent = request->parent);
        init->growth = wf_growth_begin(init->parent->session, id);
        init->meets_later = !id;
    }
    if (wf_comm_open_session(comm, label, err) != WF_OK)
        return tell_root(id, comm->rank, comm->ranks, err);
    if (!id && request->launch) {
        init->launch = *request->launch;
        init->meets_later = comm->rank != 0 && wf_launch_is_direct(&init->launch) &&
                            (!comm->config.blocking || wf_group_is_nested());
    }
    return init->meets_later ? WF_OK : join(init, id, err);
}

static enum wf_cause choose_device(struct wf_comm *comm, const struct wf_init_request *request,
                                   struct wf_error *err)
{
    struct wf_device device;
    struct wf_witness *before = wf_witness_set(&comm->monitor.witness);
    enum wf_cause cause = WF_OK;
    wf_monitor_set_step(&comm->monitor, "choosing its device");
    if (request->launch && request->launch->local_rank >= 0)
        cause = wf_device_bind(&comm->settings, request->launch->local_rank, err);
    if (request->parent)
        device = request->parent->device;
    else if (cause == WF_OK)
        cause = wf_device_select(&comm->settings, request->ordinal, &device, err);
    if (cause == WF_OK)
        wf_comm_set_device(comm, &device);
    wf_witness_set(before);
    wf_monitor_set_step(&comm->monitor, "inside the group with its init");
    return cause;
}

enum wf_cause wf_comm_init(void **handle, const struct wf_init_request *request,
                           struct wf_error *err)
{
    static const struct wf_job_type type = { run_init, cancel_init, .creates = true };
    struct wf_settings settings;
    struct wf_comm *comm;
    *handle = NULL;
    if (wf_settings_adopt(&settings, err) != WF_OK ||
        wf_comm_create(&comm, request->config, &settings, err) != WF_OK)
        return tell_root(request->id, request->rank, request->ranks, err);
    comm->rank = request->rank;
    comm->ranks = request->ranks;
    wf_announce_start(comm);
    struct init_job init = { .job.comm = comm, .handle = handle }, *job = NULL;
    if (begin(&init, request, err) == WF_OK &&
        (comm->config.for_nvshmem || choose_device(comm, request, err) == WF_OK))
        job = wf_job_create(sizeof *job, &type, comm, err);
    if (!job) {
        end_meeting(&init);
        if (comm->session)
            wf_monitor_abandon(&comm->monitor, err);
        wf_comm_close(comm);
        return err->cause;
    }
    init.job = job->job;
    *job = init;
    if (job->meets_later && !job->parent && put_off(job, err) != WF_OK) {
        wf_jobs_cancel(&job->job);
        return err->cause;
    }
    *handle = comm;
    return wf_group_add_job(&job->job, err);
}

enum wf_cause wf_comm_complete(struct wf_comm *comm, int ordinal, struct wf_error *err)
{
    WF_TRY(choose_device(comm, &(struct wf_init_request){ .ordinal = ordinal }, err));
    if (!comm->device.gpu)
        return wf_fail(err, WF_CUDA, WF_THIS_RANK,
                       "check `nvidia-smi` and CUDA_VISIBLE_DEVICES, or use OpenSHMEM",
                       "NVSHMEM needs a GPU, and this process sees none");
    return wf_comm_connect(comm, err);
}

enum wf_cause wf_comm_grow(void **handle, const struct wf_init_request *request,
                           struct wf_error *err)
{
    struct wf_comm *parent = request->parent;
    struct wf_init_request mine = *request;
    mine.rank = parent->rank;
    mine.id = parent->has_grow_id ? &parent->grow_id : NULL;
    parent->has_grow_id = false;
    return wf_comm_init(handle, &mine, err);
}

enum wf_cause wf_comm_make_grow_id(struct wf_comm *comm, struct wf_id *id, struct wf_error *err)
{
    WF_TRY(wf_comm_check_as_parent(comm, err));
    WF_TRY(wf_root_create(id, err));
    if (comm->has_grow_id)
        wf_root_release(&comm->grow_id);
    comm->grow_id = *id;
    comm->has_grow_id = true;
    return WF_OK;
}
