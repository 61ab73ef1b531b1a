/* checker/memory.c: what the accesses to one rank's buffers must satisfy.
 *
 * The only order that counts is that of one rank's beats on one channel. That is stricter than need
 * be, since the beats of its peers order things too. */
#include <inttypes.h>
#include <stdlib.h>

#include "proof.h"

static int by_start(const void *left, const void *right)
{
    const struct access *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

/* In place, a copy of a rank's input onto itself. */
static bool changes_nothing(const struct trace *trace, int rank, const struct access *store)
{
    return store->value.ranks == rank_bit(rank) && !store->value.reduced &&
           trace->input.start + store->value.origin == store->start;
}

/* Whether one rank's access `first` is over before its access `second` begins, on one channel.
 *
 * The GPU puts no barrier between the phases of an eager plan, so both must fall to one thread: the
 * same word of step 0. A message proves nothing there, as its sender has waited for none. */
static bool precedes(const struct wf_plan *plan, const struct access *first,
                     const struct access *second)
{
    if (plan->protocol == WF_EAGER && (first->phase >= second->phase || first->step != 0 ||
                                       second->step != 0 || first->start != second->start))
        return false;
    return first->beat < wf_beat_needs(second->beat, plan->slack);
}

/* What is wrong with a store and another access that overlaps it, or NULL. */
static const char *conflict(const struct proof *proof, int rank, const struct access *store,
                            const struct access *other)
{
    const struct wf_plan *plan = &proof->claim->plans[store->actor];
    if (store->actor != other->actor)
        return "a race between ranks";
    if (store->channel != other->channel)
        return "a race between channels";
    if (other->stores)
        return "a second store";
    if (store->beat == other->beat && store->phase == other->phase && store->step == other->step)
        return store->start == other->start ? NULL
                                            : "a step whose source and target overlap in part";
    if (changes_nothing(&proof->traces[rank], rank, store) || precedes(plan, other, store))
        return NULL;
    if (precedes(plan, store, other))
        return "a load of input that was overwritten";
    if (store->beat == other->beat)
        return "a race between the steps of a beat";
    return plan->protocol == WF_EAGER ? "a race between the threads of an eager plan"
                                      : "a race between beats that overlap";
}

bool prove_no_conflict(struct proof *proof, int rank)
{
    struct trace *trace = &proof->traces[rank];
    if (trace->count == 0)
        return true;
    qsort(trace->accesses, trace->count, sizeof *trace->accesses, by_start);
    const struct access *end = trace->accesses + trace->count;
    for (const struct access *a = trace->accesses; a < end; a++) {
        for (const struct access *b = a + 1; b < end && b->start < a->end; b++) {
            const char *flaw = a->stores   ? conflict(proof, rank, a, b)
                               : b->stores ? conflict(proof, rank, b, a)
                                           : NULL;
            if (flaw)
                return complain(proof, rank, "%s, by ranks %d and %d", flaw, a->actor, b->actor);
        }
    }
    return true;
}

/* The definition of each collective: what byte `offset` of a rank's output must hold. It goes on
 * like that to the end of the block. */
static struct value specified(const struct proof *proof, int rank, uint64_t offset, uint64_t block)
{
    const struct wf_signature *call = &proof->claim->call;
    uint64_t own_block = (uint64_t)rank * block;
    switch (call->kind) {
    case WF_ALL_REDUCE:
    case WF_REDUCE:
        return (struct value){ all_ranks(proof->ranks), offset, true };
    case WF_REDUCE_SCATTER:
        return (struct value){ all_ranks(proof->ranks), own_block + offset, true };
    case WF_BROADCAST:
        return (struct value){ rank_bit((int)call->root), offset, false };
    case WF_SCATTER:
        return (struct value){ rank_bit((int)call->root), own_block + offset, false };
    case WF_ALL_GATHER:
    case WF_GATHER:
        return (struct value){ rank_bit((int)(offset / block)), offset % block, false };
    default:
        assert(call->kind == WF_ALL_TO_ALL);
        return (struct value){ rank_bit((int)(offset / block)), own_block + offset % block, false };
    }
}

static const char *store_flaw(const struct proof *proof, int rank, uint64_t offset,
                              const struct access *store)
{
    const struct wf_signature *call = &proof->claim->call;
    uint64_t block = call->count * wf_type_bytes(call->type);
    struct value expected = specified(proof, rank, offset, block);
    if (store->value.ranks != expected.ranks)
        return "comes from the wrong ranks";
    if (store->value.origin != expected.origin ||
        store->end - store->start > block - offset % block)
        return "comes from the wrong offset";
    if (store->value.reduced != expected.reduced)
        return expected.reduced ? "was never reduced" : "was reduced";
    return NULL;
}

bool prove_output(struct proof *proof, int rank)
{
    const struct trace *trace = &proof->traces[rank];
    uint64_t written = 0;
    for (size_t i = 0; i < trace->count; i++) {
        const struct access *store = &trace->accesses[i];
        if (!store->stores || store->start != trace->output.start + written)
            continue;
        const char *flaw = store_flaw(proof, rank, written, store);
        if (flaw)
            return complain(proof, rank, "output byte %" PRIu64 " %s", written, flaw);
        written += store->end - store->start;
    }
    return written == trace->output.bytes ||
           complain(proof, rank, "output byte %" PRIu64 " is never written", written);
}
