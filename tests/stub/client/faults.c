/* faults.c: scenarios in which one driver call of the last rank's process fails. */
#include "client.h"

#include <stdio.h>
#include <string.h>

static const struct call large_sum = { .kind = ALL_REDUCE, .count = 20000 };

static bool is_victim(const struct team *team)
{
    return team->ranks[team->count - 1].number == team->world - 1;
}

/* True if the step worked. It must do so on all ranks or on none. */
static bool attempt(struct team *team, ncclResult_t (*step)(struct team *))
{
    if (is_victim(team))
        stub_fail_call(fault->nth);
    ncclResult_t result = step(team);
    stub_fail_call(0);
    if (is_victim(team) && stub_failed_call()) {
        fault->injected = true;
        printf("%s %d %s\n", stub_failed_call(), result, result ? ncclGetLastError(NULL) : "");
    }
    int failures = crew_sum(result ? team->count : 0);
    if (failures && (failures != team->world || !fault->injected))
        fail("%d ranks failed with a fault at call %ld", failures, fault->nth);
    return !failures;
}

/* Weft opens the driver once, and repeats the outcome. */
static bool fault_lasts(void)
{
    const char *call = stub_failed_call();
    return call && (strcmp(call, "cuInit") == 0 || strcmp(call, "cuDriverGetVersion") == 0);
}

void run_failing_init(struct team *team)
{
    if (!attempt(team, crew_init)) {
        if (crew_sum(fault_lasts()))
            return;
        check_nccl(crew_init(team), "a second init");
    }
    buffers_create(team, false);
    call_run(team, large_sum);
    team_finish(team);
}

static ncclResult_t register_one(struct team *team)
{
    return windows_register(team, 1);
}

void run_failing_window(struct team *team)
{
    check_nccl(crew_init(team), "init");
    buffers_create(team, true);
    attempt(team, register_one);
    check_nccl(windows_register(team, 2), "a second registration");
    call_run(team, large_sum);
    team_finish(team);
}

static void sleep_with_fault(struct team *team, bool in_resume)
{
    check_nccl(crew_init(team), "init");
    buffers_create(team, false);
    call_run(team, large_sum);
    if (in_resume || !attempt(team, team_suspend))
        check_nccl(team_suspend(team), "a suspend without a fault");
    if (!in_resume || !attempt(team, team_resume))
        check_nccl(team_resume(team), "a resume without a fault");
    call_run(team, large_sum);
    team_finish(team);
}

void run_failing_suspend(struct team *team)
{
    sleep_with_fault(team, false);
}

void run_failing_resume(struct team *team)
{
    sleep_with_fault(team, true);
}
