/* checker/proof.c: setting a proof up, and running its parts. */
#include "proof.h"

#include <stdarg.h>
#include <stdio.h>

#define FAR_AWAY ((uint64_t)1 << 60)

bool complain(struct proof *proof, int rank, const char *format, ...)
{
    if (proof->complaint[0])
        return false;
    int length = snprintf(proof->complaint, sizeof proof->complaint, "rank %d: ", rank);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(proof->complaint + length, sizeof proof->complaint - (size_t)length, format,
              arguments);
    va_end(arguments);
    return false;
}

bool claim_plan(struct claim *claim, const struct wf_algorithm *algorithm,
                enum wf_protocol protocol)
{
    int ranks = (int)claim->fabric.layout.ranks, made = 0;
    for (int rank = 0; rank < ranks; rank++)
        made += wf_plan_make(&claim->fabric, algorithm, protocol, &claim->call, rank,
                             &claim->plans[rank]);
    assert(made == 0 || made == ranks);
    claim->inputs_in_windows = claim->outputs_in_windows = protocol == WF_DIRECT;
    return made > 0;
}

/* In place, as NCCL has it: the smaller buffer is this rank's block of the larger. */
static void start_trace(struct proof *proof, int rank)
{
    const struct claim *claim = proof->claim;
    struct trace *trace = &proof->traces[rank];
    uint64_t in = wf_input_bytes(&claim->call, rank, proof->ranks);
    uint64_t out = wf_output_bytes(&claim->call, rank, proof->ranks);
    trace->input = (struct buffer){ 0, in };
    trace->output = (struct buffer){ FAR_AWAY, out };
    if (claim->in_place & rank_bit(rank)) {
        trace->input.start = in < out ? (uint64_t)rank * in : 0;
        trace->output.start = out < in ? (uint64_t)rank * out : 0;
    }
    trace->count = trace->sent = trace->received = 0;
}

/* The cost model takes every part as full, so it may count more than moved, but never less. */
static bool prove_load(struct proof *proof, int rank)
{
    const struct trace *trace = &proof->traces[rank];
    struct wf_load load = wf_plan_load(&proof->claim->plans[rank]);
    if ((double)trace->sent > load.sent || (double)trace->received > load.received)
        return complain(proof, rank, "moves more than wf_plan_load says");
    return true;
}

const char *claim_refute(const struct claim *claim)
{
    static struct proof proof; /* Keeps the traces' memory for the next claim. */
    proof.claim = claim;
    proof.ranks = (int)claim->fabric.layout.ranks;
    proof.complaint[0] = '\0';
    for (int rank = 0; rank < proof.ranks; rank++)
        start_trace(&proof, rank);

    bool holds = prove_shape(&proof);
    for (uint32_t channel = 0; holds && channel < claim->plans[0].channels; channel++)
        holds = prove_channel(&proof, channel);
    /* No plan can swap blocks in place, and NCCL does not promise it. */
    bool defined = claim->call.kind != WF_ALL_TO_ALL || !claim->in_place;
    for (int rank = 0; holds && defined && rank < proof.ranks; rank++)
        holds = prove_no_conflict(&proof, rank);
    for (int rank = 0; holds && rank < proof.ranks; rank++)
        holds = (!defined || prove_output(&proof, rank)) && prove_load(&proof, rank);
    return holds ? NULL : proof.complaint;
}
