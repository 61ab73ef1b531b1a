/* gpu/kernels/kernels.cu: the entry points. The headers of their arguments say what each
 * one does. */
#include "gpu/kernels/gate.cuh"
#include "gpu/kernels/mover.cuh"
#include "gpu/kernels/multicast.cuh"
#include "gpu/kernels/pass.cuh"
#include "gpu/kernels/routed_sum.cuh"
#include "gpu/kernels/shortcut.cuh"
#include "gpu/kernels/signals.cuh"
#include "gpu/kernels/stamps.cuh"
#include "gpu/kernels/stream.cuh"
#include "gpu/kernels/sums.cuh"
#include "gpu/kernels/swap.cuh"
#include "gpu/kernels/tours.cuh"
#include "gpu/kernels/work.cuh"

WF_KERNEL_OF(WF_MAX_WIDE_THREADS, wf_sum_f32, wf_sum_arguments)
{
    eager_sum<WF_F32>(arguments);
}

WF_KERNEL_OF(WF_MAX_WIDE_THREADS, wf_sum_f16, wf_sum_arguments)
{
    eager_sum<WF_F16>(arguments);
}

WF_KERNEL_OF(WF_MAX_WIDE_THREADS, wf_sum_bf16, wf_sum_arguments)
{
    eager_sum<WF_BF16>(arguments);
}

WF_KERNEL(wf_sums, wf_sums_arguments)
{
    wf_await_earlier_kernel();
    if (!run_sums(arguments) && wf_thread() == 0)
        hold_stream(arguments.common.comm);
}

WF_KERNEL_OF(WF_MAX_WIDE_THREADS, wf_swap, wf_swap_arguments)
{
    eager_swap(arguments);
}

WF_KERNEL_OF(WF_MAX_WIDE_THREADS, wf_spread, wf_spread_arguments)
{
    eager_spread(arguments);
}

WF_KERNEL(wf_enter, wf_enter_arguments)
{
    enter_calls(arguments);
}

template <class Arguments>
WF_INLINE void run_lone(const Arguments &arguments, bool (&run)(const Arguments &))
{
    wf_await_earlier_kernel();
    stamp_begin(arguments.stamps, 0);
    if (run(arguments))
        stamp_end(arguments.stamps, 0);
    else if (wf_thread() == 0)
        hold_stream(arguments.comm);
}

WF_KERNEL_OF(WF_MAX_WIDE_THREADS, wf_stream, wf_stream_arguments)
{
    run_lone(arguments, stream_alone<Vector>);
}

WF_KERNEL_OF(WF_MAX_WIDE_THREADS, wf_stream_words, wf_stream_arguments)
{
    run_lone(arguments, stream_alone<uint32_t>);
}

WF_KERNEL(wf_pass, wf_pass_arguments)
{
    run_lone(arguments, pass_lane);
}

WF_KERNEL(wf_run, wf_run_arguments)
{
    wf_await_earlier_kernel();
    Verdict verdict = UNSUITED;
    if (arguments.shortcut.piece_bytes > 0) {
        stamp_begin(arguments.stamps, 0);
        verdict = take_shortcut(arguments.comm, arguments.shortcut);
        if (verdict == DONE)
            stamp_end(arguments.stamps, 0);
    }
    if (verdict == UNSUITED)
        verdict = run_work(arguments) ? DONE : FAILED;
    if (verdict == FAILED && wf_thread() == 0)
        hold_stream(arguments.comm);
}

WF_KERNEL(wf_run_deep, wf_deep_arguments)
{
    run_lone(arguments, run_deep);
}

#ifdef WF_HAS_MULTIMEM

WF_KERNEL(wf_run_multicast, wf_multicast_arguments)
{
    wf_await_earlier_kernel();
    stamp_begin(arguments.run.stamps, 0);
    Verdict verdict = take_multicast(arguments.run.comm, arguments.slice);
    if (verdict == DONE)
        stamp_end(arguments.run.stamps, 0);
    if (verdict == UNSUITED)
        verdict = run_work(arguments.run) ? DONE : FAILED;
    if (verdict == FAILED && wf_thread() == 0)
        hold_stream(arguments.run.comm);
}

WF_KERNEL(wf_test_multicast, wf_multicast_slice)
{
    wf_fence_aliases();
    move_through_switch(arguments);
    wf_fence_aliases();
}

#endif

template <class Arguments>
WF_INLINE void run_routed(const Arguments &arguments, bool (&run)(const Arguments &))
{
    wf_await_earlier_kernel();
    const bool good = run(arguments);
    if (wf_thread() != 0)
        return;
    if (!good)
        hold_stream(arguments.comm);
    if (arguments.launch)
        wf_store_relaxed(&arguments.routes.ended[wf_block()], arguments.launch);
}

WF_KERNEL(wf_run_routed, wf_routed_arguments)
{
    run_routed(arguments, run_tours);
}

WF_KERNEL(wf_sum_routed, wf_routed_sum_arguments)
{
    run_routed(arguments, sum_across_hosts);
}

WF_KERNEL(wf_signals, wf_signal_arguments)
{
    run_signals(arguments);
}

WF_KERNEL(wf_put, wf_put_arguments)
{
    for (uint32_t i = wf_thread(); i < arguments.count; i += wf_threads())
        wf_store_relaxed(&arguments.to[i], arguments.words[i]);
}

WF_KERNEL(wf_move, wf_move_arguments)
{
    run_mover(arguments.state);
}
