/* comm/short_path.c: what a group does for its calls, for one that takes the CPU's short path. */
#include "comm/short_path.h"

#include "comm/group.h"
#include "cpu/lone.h"
#include "diag/dump.h"

bool wf_short_path_suits(struct wf_comm *comm, const struct wf_call *call)
{
    const struct wf_signature *signature = &call->signature;
    return comm->fabric.medium == WF_HOST_MEMORY && !comm->observer && comm->ranks > 1 &&
           wf_kind_is_collective(signature->kind) && signature->op != WF_PREMUL &&
           !wf_group_is_open() && wf_comm_plan(comm, signature)->staged.protocol == WF_EAGER;
}

enum wf_cause wf_short_path_run(struct wf_comm *comm, const struct wf_call *call,
                                struct wf_error *err)
{
    wf_calls_note(&comm->monitor.calls, &comm->planned, false);
    wf_comm_note_running(comm);
    bool done =
        wf_cpu_run_lone(&comm->cpu, &comm->planned, &comm->choice.staged, call->in, call->out);
    wf_comm_note_done(comm);
    if (done)
        return WF_OK;
    enum wf_cause cause = wf_comm_error(comm, err);
    wf_dump_settle(); /* The program may end at once. */
    return cause;
}
