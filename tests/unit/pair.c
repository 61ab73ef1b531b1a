/* unit/pair.c: forking a second rank, and joining it. */
#include "pair.h"

#include <sys/wait.h>
#include <unistd.h>

#include "control/control.h"

struct wf_settings settings;
struct wf_session *session;
int rank, peer;

static pid_t child;

static void join(const int *ends)
{
    struct wf_error err;
    struct wf_network_choice network;
    struct wf_id id;
    setenv("NCCL_HOSTID", rank ? "1" : "0", 1);
    MUST(wf_settings_read(&settings, &err));
    MUST(wf_network_choice_read(&settings, &network, &err));
    wf_control_choose_network(&network);
    MUST(wf_session_create((struct wf_session_observer){ 0 }, &session, &err));
    if (rank == 0)
        MUST(wf_root_create(&id, &err));
    EXPECT((rank ? read(ends[0], &id, sizeof id) : write(ends[1], &id, sizeof id)) == sizeof id,
           "the id is lost");
    MUST(wf_session_join(session, &id, rank, 2, PATIENCE_NS / WF_MS, &err));
    MUST(wf_session_await_members(session, &err));
}

void pair_start(void)
{
    int ends[2];
    EXPECT(pipe(ends) == 0 && (child = fork()) >= 0, "no process");
    rank = child == 0;
    peer = !rank;
    alarm(2 * PATIENCE_NS / WF_SECOND);
    join(ends);
}

void pair_finish(void)
{
    struct wf_error err;
    int status = 0;
    wf_fail(&err, WF_USAGE, WF_THIS_RANK, NULL, "it is done");
    wf_session_leave(session, &err);
    wf_session_destroy(session);
    EXPECT(rank || (waitpid(child, &status, 0) == child && status == 0), "rank 1 has failed");
}
