/* gpu/one_sided.c: queueing copies and signals in the order of a communicator's launches. */
#include "gpu/one_sided.h"

enum wf_cause wf_gpu_launch_one_sided(struct wf_gpu_engine *engine, wf_cu_stream stream,
                                      const struct wf_one_sided *calls, size_t count, bool waits,
                                      bool *captured, struct wf_error *err)
{
    struct wf_signal_arguments arguments = { .comm = engine->comm, .waits = waits };
    struct wf_turn turn = { .streams = &stream, .stream_count = 1, .stream = stream };
    const struct wf_one_sided *call = calls, *end = calls + count;
    while (call < end && (call->awaited > 0) != waits)
        call++;
    if (call == end)
        return WF_OK;
    WF_TRY(wf_order_check(&turn, err));
    *captured |= turn.graph != NULL;
    WF_TRY(wf_order_before(&engine->order, &turn, err));
    for (; call < end; call++) {
        if ((call->awaited > 0) != waits)
            continue;
        if (call->bytes > 0)
            WF_TRY(WF_CU(err, cuMemcpyAsync, call->to, call->from, call->bytes, stream));
        if (call->peer != engine->comm.mesh.rank)
            arguments.counts[call->peer] += waits ? call->awaited : 1;
    }
    WF_TRY(WF_CU(err, cuLaunchKernel, engine->module->signals, 1, 1, 1, 1, 1, 1, 0, stream,
                 (void *[]){ &arguments }, NULL));
    return wf_order_after(&engine->order, &turn, err);
}
