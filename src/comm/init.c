/* comm/init.c: the job behind init. A rank joins before it touches the driver, so that one that is
 * stuck in there can be named. */
#include "comm/init.h"

#include "comm/connect.h"
#include "comm/group.h"
#include "control/control.h"

enum wf_cause wf_load_settings(struct wf_settings *settings, struct wf_error *err)
{
    struct wf_network_choice network;
    WF_TRY(wf_settings_read(settings, err));
    WF_TRY(wf_network_choice_read(settings, &network, err));
    wf_control_choose_network(&network);
    wf_log_set_level((int)settings->debug);
    return WF_OK;
}

struct init_job {
    struct wf_job job;
    void **handle;
};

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
    wf_session_abandon(job->comm->session, &why);
    give_up(job);
}

static enum wf_cause run_init(struct wf_job *job, enum wf_cause cause, struct wf_error *err)
{
    struct wf_comm *comm = job->comm;
    wf_monitor_set_step(&comm->monitor, "waiting for the other ranks to join");
    if (cause == WF_OK)
        cause = wf_session_await_members(comm->session, err);
    if (cause == WF_OK)
        cause = wf_comm_connect(comm, err);
    if (cause == WF_OK)
        return WF_OK;
    wf_monitor_abandon(&comm->monitor, err);
    if (comm->config.blocking)
        give_up(job);
    return err->cause;
}

/* For a rank that fails before it has joined, and so has no session to tell the others. */
static enum wf_cause tell_root(const struct wf_id *id, const struct wf_init_request *request,
                               const struct wf_error *err)
{
    if (id)
        wf_root_abandon(id, request->rank, request->ranks, err);
    return err->cause;
}

static enum wf_cause join(struct wf_comm *comm, const struct wf_init_request *request,
                          struct wf_error *err)
{
    const struct wf_id *id = request->id;
    struct wf_id handed;
    if (wf_comm_open_session(comm, id ? id->root.label : wf_launch_label(request->launch), err))
        return tell_root(id, request, err);
    if (!id) {
        wf_monitor_set_step(&comm->monitor, "waiting for the id from rank 0");
        WF_TRY(wf_launch_meet(request->launch, (uint64_t)comm->settings.init_timeout_ms, &handed,
                              err));
        id = &handed;
    }
    return wf_monitor_join(&comm->monitor, id, err) == WF_OK ? WF_OK : tell_root(id, request, err);
}

static enum wf_cause choose_device(struct wf_comm *comm, const struct wf_init_request *request,
                                   struct wf_error *err)
{
    struct wf_device device;
    struct wf_witness *before = wf_witness_set(&comm->monitor.witness);
    enum wf_cause cause = WF_OK;
    wf_monitor_set_step(&comm->monitor, "choosing its device");
    if (request->launch)
        cause = wf_device_bind(&comm->settings, request->launch->local_rank, err);
    if (cause == WF_OK)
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
    struct init_job *job = NULL;
    *handle = NULL;
    if (wf_load_settings(&settings, err) != WF_OK ||
        wf_comm_create(&comm, request->config, &settings, err) != WF_OK)
        return tell_root(request->id, request, err);
    comm->rank = request->rank;
    comm->ranks = request->ranks;
    if (join(comm, request, err) == WF_OK && choose_device(comm, request, err) == WF_OK)
        job = wf_job_create(sizeof *job, &type, comm, err);
    if (!job) {
        if (comm->session)
            wf_monitor_abandon(&comm->monitor, err);
        wf_comm_close(comm);
        return err->cause;
    }
    job->handle = handle;
    *handle = comm;
    return wf_group_add_job(&job->job, err);
}
