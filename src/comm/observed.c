/* comm/observed.c: describing a communicator to its observer. */
#include "comm/observed.h"

#include "control/control.h"

static void count_hosts(struct wf_subject *subject, const int32_t *firsts)
{
    int sizes[WF_MAX_RANKS] = { 0 };
    for (int rank = 0; rank < subject->ranks; rank++)
        sizes[(uint32_t)firsts[rank] % WF_MAX_RANKS]++;
    subject->least_on_a_host = subject->ranks;
    for (const int *size = sizes; size < sizes + subject->ranks; size++) {
        subject->hosts += *size > 0;
        if (*size > 0 && *size < subject->least_on_a_host)
            subject->least_on_a_host = *size;
        if (*size > subject->most_on_a_host)
            subject->most_on_a_host = *size;
    }
}

enum wf_cause wf_comm_observe(struct wf_comm *comm, const int32_t *firsts,
                              const struct wf_bans *bans, struct wf_error *err)
{
    struct wf_observer_request request = {
        .subject = { &comm->settings, comm->config.name, .rank = comm->rank, .ranks = comm->ranks },
        .bans = *bans,
        .fabric = &comm->fabric,
        .hierarchy = &comm->hierarchy,
        .gpu = comm->device.gpu ? &comm->gpu : NULL,
    };
    if (comm->config.for_shmem) /* Its calls do not go through groups. */
        return WF_OK;
    wf_control_lock();
    request.subject.id = comm->monitor.label;
    wf_control_unlock();
    count_hosts(&request.subject, firsts);
    wf_monitor_set_step(&comm->monitor, "starting its tuner and profiler");
    WF_TRY(wf_observer_create(&comm->observer, &request, err));
    wf_monitor_set_step(&comm->monitor, "setting up its memory");
    return WF_OK;
}
