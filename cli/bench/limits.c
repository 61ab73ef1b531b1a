/* bench/limits.c: an empty kernel and a plain copy, timed as the collectives are. */
#include <math.h>

#include "base/log.h"
#include "bench/contest.h"

/* The driver compiles this, so the command needs no CUDA toolkit. */
static _Alignas(8) const char empty_ptx[] = ".version 6.0\n"
                                            ".target sm_70\n"
                                            ".address_size 64\n"
                                            ".visible .entry wf_empty(.param .u32 unused)\n"
                                            "{\n"
                                            "    ret;\n"
                                            "}\n";

static enum wf_cause launch(const struct wf_call *call, struct wf_error *err)
{
    uint32_t unused = 0;
    void *arguments[] = { &unused };
    return WF_CU(err, cuLaunchKernel, call->context, 1, 1, 1, 1, 1, 1, 0, call->stream, arguments,
                 NULL);
}

static enum wf_cause copy(const struct wf_call *call, struct wf_error *err)
{
    return wf_engine_copy(call->context, call->recv, call->send, call->point.count, err);
}

/* A broadcast among one rank is a copy, so its checks serve. */
static struct wf_call call_alone(const struct wf_contest *contest, const struct wf_library *name,
                                 size_t bytes)
{
    struct wf_point point = {
        .kind = WF_BROADCAST, .type = WF_U8, .ranks = 1, .count = bytes, .group = 1
    };
    struct wf_call call = wf_contest_call(contest, contest->contestants, &point);
    call.library = name;
    call.rank = 0;
    return call;
}

/* Gives NULL, with a warning, where the driver comes without its compiler. */
static wf_cu_function load_empty_kernel(int rank)
{
    wf_cu_module module;
    wf_cu_function kernel;
    struct wf_error err;
    if (WF_CU(&err, cuModuleLoadData, &module, empty_ptx) == WF_OK &&
        WF_CU(&err, cuModuleGetFunction, &kernel, module, "wf_empty") == WF_OK)
        return kernel;
    wf_log(WF_LOG_ALWAYS, rank, "cannot time an empty kernel: %s", err.what);
    return NULL;
}

static enum wf_cause time_launch(struct wf_contest *contest, struct wf_error *err)
{
    static const struct wf_library name = { .path = "an empty kernel" };
    struct wf_call call = call_alone(contest, &name, 0);
    call.send = call.recv = NULL;
    call.stand_in = launch;
    call.context = contest->engine.device.gpu ? load_empty_kernel(contest->team.rank) : NULL;
    double missing = !call.context;
    WF_TRY(wf_team_max(&contest->team, &missing, err));
    struct wf_result result = { .seconds = NAN };
    if (missing == 0) {
        contest->limits.empty = call;
        WF_TRY(wf_contest_time(contest, &call, 1, &result, err));
    }
    contest->limits.launch_s = result.seconds;
    return WF_OK;
}

enum wf_cause wf_contest_find_limits(struct wf_contest *contest, struct wf_error *err)
{
    static const struct wf_library name = { .path = "a plain copy" };
    WF_TRY(wf_contest_allocate(contest, false, err));
    WF_TRY(time_launch(contest, err));
    for (int i = 0; i < contest->options->size_count; i++) {
        struct wf_call call = call_alone(contest, &name, contest->options->sizes[i]);
        call.stand_in = copy;
        call.context = &contest->engine;
        WF_TRY(wf_contest_time(contest, &call, 1, &contest->limits.copies[i], err));
        if (!contest->limits.copies[i].right)
            return wf_fail(err, WF_SYSTEM, WF_THIS_RANK, "run \"weft doctor\"",
                           "a plain copy changed its data");
    }
    return wf_contest_release(contest, false, err);
}
