/* checker/shape.c: the rules that executors rely on, and that need no run to check. */
#include "proof.h"

/* A kernel finds its alignment once, and then moves on by whole pieces. */
#define ACCESS_BYTES 16

/* Whether one side of a phase stands for a message in any of its steps. */
static bool has_messages(const struct wf_plan *plan, const struct wf_phase *phase, unsigned side)
{
    if (phase->flags & WF_IN_WINDOWS)
        return false;
    unsigned set = wf_phase_span(phase, side);
    int size = wf_set_size(plan, set);
    return size > 1 || (size == 1 && wf_set_member(plan, set, 0, plan->rank) != plan->rank);
}

static const char *phase_flaw(const struct wf_plan *plan, const struct wf_phase *phase)
{
    int sources = wf_set_size(plan, phase->from);
    if (phase->lag > plan->hops)
        return "lags by more than the plan's hops";
    if (phase->each != WF_SELF && (phase->from >= WF_ALL || phase->to >= WF_ALL))
        return "has a step for each rank, but sides that are not single";
    if (sources < 1 || wf_set_size(plan, phase->to) < 1)
        return "has an empty side";
    if (sources > 1 && !(phase->flags & WF_REDUCES))
        return "has several sources but does not reduce";
    if (sources > 1 && plan->protocol == WF_EAGER && phase->from != WF_ALL)
        return "reduces eagerly, but not over all ranks";
    if (phase->flags & WF_IN_WINDOWS && plan->protocol != WF_DIRECT)
        return "uses windows outside a direct plan";
    if (phase->flags & WF_FETCHES && plan->protocol != WF_STREAM)
        return "fetches outside a stream";
    if (phase->lag == 0 && has_messages(plan, phase, phase->from))
        return "takes a message at lag 0";
    /* Nobody would take it, and the GPU ends the last beats with no fence. */
    if (phase->lag == plan->hops && has_messages(plan, phase, phase->to))
        return "sends a message at the last lag";
    return NULL;
}

static const char *plan_flaw(const struct claim *claim, const struct wf_plan *plan)
{
    const struct wf_plan *first = &claim->plans[0];
    if (plan->protocol != first->protocol)
        return "disagrees about the protocol";
    if (plan->channels != first->channels)
        return "disagrees about the channels";
    if (plan->rounds != first->rounds)
        return "disagrees about the rounds";
    if (plan->hops != first->hops)
        return "disagrees about the hops";
    if (plan->slack != first->slack)
        return "disagrees about the slack";
    if (plan->returns != first->returns)
        return "disagrees about returning";
    if (plan->returns && claim->fabric.medium != WF_HOST_MEMORY)
        return "returns messages where beats overlap";
    if (plan->channels < 1 ||
        plan->channels > claim->fabric.layout.rings[WF_COLLECTIVE_TRAFFIC].channels)
        return "uses channels that the fabric lacks";
    if (plan->phase_count > WF_MAX_PHASES)
        return "has too many phases";
    if (plan->piece_bytes > WF_MAX_PIECE_BYTES)
        return "has pieces too large for a kernel";
    if (plan->piece_bytes % ACCESS_BYTES)
        return "has pieces that spoil the alignment";
    if (plan->protocol == WF_EAGER && (plan->rounds != 1 || plan->hops != 1 || plan->slack != 1))
        return "is eager, but not one round over one hop";
    /* The GPU checks a stream's headers before its second beat. */
    if (plan->protocol == WF_STREAM && wf_plan_beats(plan) < 2)
        return "ends before its headers are checked";
    if (plan->protocol == WF_DIRECT && plan->phase_count != 1)
        return "is direct, but not a single phase";
    return NULL;
}

static bool prove_rank_shape(struct proof *proof, int rank)
{
    const struct wf_plan *plan = &proof->claim->plans[rank];
    const char *flaw = plan_flaw(proof->claim, plan);
    if (flaw)
        return complain(proof, rank, "the plan %s", flaw);
    for (int i = 0; i < plan->phase_count; i++)
        if ((flaw = phase_flaw(plan, &plan->phases[i])))
            return complain(proof, rank, "phase %d %s", i, flaw);
    return true;
}

bool prove_shape(struct proof *proof)
{
    for (int rank = 0; rank < proof->ranks; rank++)
        if (!prove_rank_shape(proof, rank))
            return false;
    return true;
}
