/* checker/channel.c: running one channel of all ranks, beat by beat, through the slots. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "proof.h"

struct message {
    struct value value;
    uint64_t written, read; /* in which beats */
    uint32_t start, bytes;  /* within the slot */
    uint8_t sender, receiver;
    bool unread;      /* by the receiver */
    rank_set readers; /* with those that fetch it */
};

/* How many beats the two ranks that share a slot must have finished to be done with it. */
struct last_use {
    uint64_t owner, writer;
};

/* An eager plan has one slot for each pair of ranks: the mailbox. */
struct run {
    struct proof *proof;
    struct wf_mesh mesh;
    uint32_t channel;
    bool in_order;                            /* a rank's beats and phases run one at a time */
    uint64_t beat, needs;                     /* as the channel counts them, across calls */
    struct last_use inherited[WF_BEAT_SLOTS]; /* from earlier calls */
    uint64_t owners_done[WF_BEAT_SLOTS];      /* the same for the readers, in this call */
    int64_t unread[MAX_RANKS];
    /* By slot, writer and owner. A phase of the writer has one place in a slot. */
    uint8_t counts[WF_BEAT_SLOTS][MAX_RANKS][MAX_RANKS];
    struct message messages[WF_MAX_PHASES][WF_BEAT_SLOTS][MAX_RANKS][MAX_RANKS];
};

/* A slot is named for its usual `writer`, but a message that returns is written by its owner. */
struct place {
    int owner, writer;
    uint64_t slot, start;
};

/* One step being run. */
struct action {
    struct run *run;
    const struct wf_plan *plan;
    const struct wf_phase *phase;
    int rank, index;
    struct wf_step step;
};

static uint64_t slot_of(const struct run *run, uint64_t beat)
{
    uint32_t offset = wf_beat_slot_offset(&run->mesh, beat);
    uint32_t slot_bytes = run->mesh.layout.rings[WF_COLLECTIVE_TRAFFIC].slot_bytes;
    assert(offset % slot_bytes == 0 && offset / slot_bytes < WF_BEAT_SLOTS);
    return offset / slot_bytes;
}

/* Where the message lies that phases of `lag` send in `beat`. */
static struct place place_of(const struct action *action, int receiver, int sender, unsigned lag,
                             uint64_t beat)
{
    if (action->plan->protocol == WF_EAGER)
        return (struct place){ receiver, sender, 0, 0 };
    struct wf_message_place at = wf_plan_message_place(action->plan, receiver, sender, lag, beat);
    return (struct place){ at.owner, at.writer, slot_of(action->run, at.beat), at.offset };
}

static struct message *message_at(struct run *run, struct place place, int index)
{
    return &run->messages[index][place.slot][place.writer][place.owner];
}

static void note_use(const struct action *action, struct place place)
{
    if (action->rank != place.writer && action->plan->protocol != WF_EAGER)
        action->run->owners_done[place.slot] = action->run->beat + 1;
}

/* Whether what has been run of `rank`'s first `beats` is sure to be over before this step stores.
 */
static bool is_over(const struct action *action, int rank, uint64_t beats)
{
    return beats <= action->run->needs || (action->run->in_order && rank == action->rank);
}

static const char *place_flaw(const struct action *action, struct place place)
{
    const struct run *run = action->run;
    const struct wf_rings *rings = &run->mesh.layout.rings[WF_COLLECTIVE_TRAFFIC];
    if (action->plan->protocol == WF_EAGER)
        return action->step.bytes > run->mesh.layout.eager_bytes ? "does not fit its mailbox"
                                                                 : NULL;
    if (place.slot >= rings->slots)
        return "goes to a slot that the fabric lacks";
    if (place.start + action->step.bytes > rings->slot_bytes)
        return "does not fit its slot";
    if (!is_over(action, place.owner, run->inherited[place.slot].owner) ||
        !is_over(action, place.writer, run->inherited[place.slot].writer))
        return "may overwrite one of the previous call";
    return NULL;
}

static const char *overwrite_flaw(const struct action *action, const struct message *old)
{
    if (old->written == action->run->beat)
        return "overlaps another of its beat";
    if (old->unread || !is_over(action, old->receiver, old->read + 1))
        return "may overwrite one that is still to be read";
    return NULL;
}

static bool send_message(const struct action *action, int peer, struct value value)
{
    struct run *run = action->run;
    struct place place = place_of(action, peer, action->rank, action->phase->lag, run->beat);
    uint8_t *count = &run->counts[place.slot][place.writer][place.owner];
    const char *flaw = place_flaw(action, place);
    int kept = 0;
    for (int i = 0; !flaw && i < *count; i++) {
        const struct message *old = message_at(run, place, i);
        if (old->start < place.start + action->step.bytes && place.start < old->start + old->bytes)
            flaw = overwrite_flaw(action, old);
        else if (old->unread || old->read >= run->needs) /* Or else nothing can race with it. */
            *message_at(run, place, kept++) = *old;
    }
    if (flaw)
        return complain(run->proof, action->rank, "a message to rank %d %s", peer, flaw);
    assert(kept < WF_MAX_PHASES);
    *message_at(run, place, kept) = (struct message){ .value = value,
                                                      .written = run->beat,
                                                      .start = (uint32_t)place.start,
                                                      .bytes = (uint32_t)action->step.bytes,
                                                      .sender = (uint8_t)action->rank,
                                                      .receiver = (uint8_t)peer,
                                                      .unread = true };
    *count = (uint8_t)(kept + 1);
    run->unread[peer]++;
    note_use(action, place);
    return true;
}

static struct message *find_message(struct run *run, struct place place, int sender)
{
    for (int i = 0; i < run->counts[place.slot][place.writer][place.owner]; i++) {
        struct message *message = message_at(run, place, i);
        if (message->start == place.start && message->sender == sender)
            return message;
    }
    return NULL;
}

static bool take_message(const struct action *action, int peer, struct value *value)
{
    struct run *run = action->run;
    int holder = wf_plan_holder(action->plan, action->phase, action->step.peer);
    struct place place =
        place_of(action, holder, peer, action->phase->lag - 1U, run->beat - action->plan->slack);
    struct message *message = find_message(run, place, peer);
    if (!message || message->written >= run->needs)
        return complain(run->proof, action->rank, "reads what rank %d may not have written", peer);
    if (message->readers & rank_bit(action->rank))
        return complain(run->proof, action->rank, "takes a message of rank %d again", peer);
    if (message->bytes != action->step.bytes)
        return complain(run->proof, action->rank, "expects %" PRIu64 " bytes, but rank %d sent %u",
                        action->step.bytes, peer, message->bytes);
    message->readers |= rank_bit(action->rank);
    message->read = run->beat;
    if (holder == action->rank) {
        message->unread = false;
        run->unread[holder]--;
    } else {
        run->proof->traces[holder].sent += action->step.bytes;
    }
    note_use(action, place);
    *value = message->value;
    return true;
}

static void record(struct trace *trace, struct access access)
{
    if (trace->count == trace->capacity) {
        trace->capacity = 2 * trace->capacity + 1024;
        trace->accesses = realloc(trace->accesses, trace->capacity * sizeof access);
        assert(trace->accesses);
    }
    trace->accesses[trace->count++] = access;
}

static bool touch(const struct action *action, int owner, bool stores, struct value value)
{
    struct proof *proof = action->run->proof;
    const struct claim *claim = proof->claim;
    struct trace *trace = &proof->traces[owner];
    struct buffer buffer = stores ? trace->output : trace->input;
    uint64_t offset = stores ? action->step.to_offset : action->step.from_offset;
    uint64_t bytes = action->step.bytes;
    const char *name = stores ? "output" : "input";
    if (offset > buffer.bytes || bytes > buffer.bytes - offset)
        return complain(proof, action->rank, "reaches outside rank %d's %s", owner, name);
    if ((offset | bytes) & (wf_type_bytes(claim->call.type) - 1))
        return complain(proof, action->rank, "splits an element");
    if (owner != action->rank && !(stores ? claim->outputs_in_windows : claim->inputs_in_windows))
        return complain(proof, action->rank, "rank %d's %s need not be in a window", owner, name);
    record(trace, (struct access){ .start = buffer.start + offset,
                                   .end = buffer.start + offset + bytes,
                                   .value = value,
                                   .beat = (uint32_t)(action->run->beat - claim->first_beat),
                                   .actor = (uint8_t)action->rank,
                                   .channel = (uint8_t)action->run->channel,
                                   .phase = (uint8_t)(action->phase - action->plan->phases),
                                   .step = (uint8_t)action->index,
                                   .stores = stores });
    return true;
}

static bool by_message(const struct action *action, int member)
{
    return member != action->rank && !(action->phase->flags & WF_IN_WINDOWS);
}

/* A load gives the input as it was. prove_no_conflict shows that no store came before it. */
static bool fetch(const struct action *action, int member, struct value *value)
{
    if (member != action->rank)
        action->run->proof->traces[action->rank].received += action->step.bytes;
    if (by_message(action, member))
        return take_message(action, member, value);
    *value = (struct value){ rank_bit(member), action->step.from_offset, false };
    return touch(action, member, false, *value);
}

static bool deliver(const struct action *action, int member, struct value value)
{
    if (member != action->rank)
        action->run->proof->traces[action->rank].sent += action->step.bytes;
    return by_message(action, member) ? send_message(action, member, value)
                                      : touch(action, member, true, value);
}

/* A source is scaled by the scalar of the rank that it is taken from, so it must be that rank's
 * own input, as it was. */
static bool fold(const struct action *action, int member, struct value source, struct value *sum)
{
    struct proof *proof = action->run->proof;
    if (source.reduced)
        return complain(proof, action->rank, "reduces a value a second time");
    if (source.ranks != rank_bit(member) || source.ranks <= sum->ranks)
        return complain(proof, action->rank, "reduces out of rank order");
    if (sum->ranks && sum->origin != source.origin)
        return complain(proof, action->rank, "reduces bytes from different offsets");
    *sum = (struct value){ sum->ranks | source.ranks, source.origin, true };
    return true;
}

static bool run_step(const struct action *action)
{
    const struct wf_plan *plan = action->plan;
    const struct wf_phase *phase = action->phase;
    struct value result = { 0 }, source = { 0 };
    for (int i = 0; i < wf_set_size(plan, phase->from); i++) {
        int member = wf_set_member(plan, phase->from, i, action->step.peer);
        if (!fetch(action, member, &source))
            return false;
        if (!(phase->flags & WF_REDUCES))
            result = source;
        else if (!fold(action, member, source, &result))
            return false;
    }
    for (int i = 0; i < wf_set_size(plan, phase->to); i++)
        if (!deliver(action, wf_set_member(plan, phase->to, i, action->step.peer), result))
            return false;
    return true;
}

static bool run_beat(struct run *run, int rank)
{
    const struct wf_plan *plan = &run->proof->claim->plans[rank];
    for (int i = 0; i < plan->phase_count; i++) {
        const struct wf_phase *phase = &plan->phases[run->in_order ? plan->phase_count - 1 - i : i];
        uint64_t round = wf_plan_round(plan, phase->lag, run->beat - run->proof->claim->first_beat);
        if (round >= plan->rounds)
            continue;
        struct action action = { .run = run, .plan = plan, .phase = phase, .rank = rank };
        for (; action.index < wf_set_size(plan, phase->each); action.index++) {
            action.step = wf_plan_step(plan, phase, round, run->channel, action.index);
            if (action.step.bytes > 0 && !run_step(&action))
                return false;
        }
    }
    return true;
}

/* The worst that the calls before `first_beat` can have done, whatever their pieces: each beat
 * filled its whole slot, which its owner used with the most slack. prove_end shows that no call
 * does worse. In host memory that does not matter: see prove_channel. */
static void worst_uses(const struct run *run, uint64_t first_beat,
                       struct last_use uses[WF_BEAT_SLOTS])
{
    memset(uses, 0, WF_BEAT_SLOTS * sizeof *uses);
    for (uint64_t beat = first_beat - wf_min(first_beat, WF_BEAT_SLOTS); beat < first_beat; beat++)
        uses[slot_of(run, beat)] =
            (struct last_use){ .owner = wf_min(beat + WF_MAX_SLACK + 1, first_beat),
                               .writer = beat + 1 };
}

static bool prove_end(const struct run *run)
{
    struct proof *proof = run->proof;
    for (int rank = 0; rank < proof->ranks; rank++)
        if (run->unread[rank])
            return complain(proof, rank, "leaves a message behind");
    struct last_use allowed[WF_BEAT_SLOTS];
    worst_uses(run, run->beat, allowed);
    for (int slot = 0; !run->in_order && slot < WF_BEAT_SLOTS; slot++)
        if (run->owners_done[slot] > allowed[slot].owner)
            return complain(proof, 0, "uses slot %d later than the next call allows for", slot);
    return true;
}

bool prove_channel(struct proof *proof, uint32_t channel)
{
    static struct run run;
    const struct claim *claim = proof->claim;
    run.proof = proof;
    run.mesh.layout = claim->fabric.layout;
    run.channel = channel;
    run.in_order = claim->fabric.medium == WF_HOST_MEMORY;
    memset(run.unread, 0, sizeof run.unread);
    memset(run.owners_done, 0, sizeof run.owners_done);
    if (claim->continues) {
        assert(channel == 0 && claim->plans[0].protocol != WF_EAGER);
        memset(run.inherited, 0, sizeof run.inherited);
    } else {
        memset(run.counts, 0, sizeof run.counts);
        worst_uses(&run, claim->first_beat, run.inherited);
    }

    uint64_t end = claim->first_beat + wf_plan_beats(&claim->plans[0]);
    for (run.beat = claim->first_beat; run.beat < end; run.beat++) {
        /* An eager message is awaited by itself, with the same effect as a slack of 1. */
        run.needs = wf_beat_needs(run.beat, claim->plans[0].slack);
        if (run.in_order) /* The CPU awaits all headers, which follow the ends of earlier calls. */
            run.needs = wf_max(run.needs, claim->first_beat);
        if (run.needs > run.beat)
            return complain(proof, 0, "deadlock: a beat waits for itself");
        for (int rank = 0; rank < proof->ranks; rank++)
            if (!run_beat(&run, rank))
                return false;
    }
    return prove_end(&run);
}
