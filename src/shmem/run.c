/* shmem/run.c: turning a team's call into a task, and its faults into messages. */
#include "shmem/run.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "shmem/arena.h"
#include "shmem/courier.h"
#include "shmem/ending.h"
#include "shmem/reach.h"
#include "shmem/wait.h"

#define SAME_ADVICE \
    "make the same calls, with the same arguments and in the same order, on every PE"

#define LAST_HEADER_WORD (sizeof(struct wf_header) / sizeof(uint64_t) - 1)

struct run {
    struct wf_cpu_task task;
    const struct wf_team_call *call;
    struct wf_finalizers finalizers;
};

/* The engine reads only `type` and `op`, and compares the rest. */
static struct wf_signature signature_of(const struct wf_team_call *call)
{
    return (struct wf_signature){ .count = call->count,
                                  .root = call->root | (uint32_t)call->element << 16 |
                                          (uint32_t)call->fold << 24,
                                  .kind = call->family,
                                  .type = call->work.type,
                                  .op = call->work.op };
}

struct text {
    char chars[96];
};

static struct text signature_text(struct wf_signature signature)
{
#define FAMILY_TEXT(name, text) text,
    static const char *const families[] = { WF_FAMILIES(FAMILY_TEXT) };
    const char *family = signature.kind < WF_FAMILY_COUNT ? families[signature.kind] : "unknown";
    unsigned element = (uint8_t)(signature.root >> 16);
    struct text text;
    char root[16] = "";
    if (signature.kind == WF_FAMILY_BROADCAST)
        snprintf(root, sizeof root, ", root %u", (uint16_t)signature.root);
    if (signature.kind == WF_FAMILY_REDUCE)
        snprintf(text.chars, sizeof text.chars, "%s_reduce(%" PRIu64 " x %s)",
                 wf_fold_name(signature.root >> 24), signature.count, wf_element_name(element));
    else if (element > 0)
        snprintf(text.chars, sizeof text.chars, "%s(%" PRIu64 " x %u bytes%s)", family,
                 signature.count, element, root);
    else
        snprintf(text.chars, sizeof text.chars, "%s", family);
    return text;
}

static void await(struct wf_cpu_task *task, int member)
{
    struct run *run = (struct run *)task;
    const struct wf_team_call *call = run->call;
    int pe = wf_members_pe(call->team->members, member);
    wf_pe_await(call->name, &run->finalizers, &task->vigil, pe);
    if (call->patience_s > 0 && task->vigil.age_ns > call->patience_s * WF_SECOND)
        wf_end_job(call->name, "call shmem_finalize before exiting",
                   "this PE is leaving without finalizing, and PE %d still runs %d s later", pe,
                   call->patience_s);
}

static void raise_fault(struct wf_cpu_task *task, const struct wf_fault *fault)
{
    const struct wf_team_call *call = ((struct run *)task)->call;
    if (fault->kind != WF_FAULT_MISMATCH)
        wf_end_for_failure();
    wf_heed_exit(); /* The peer's exit handlers may have made that call. */
    wf_end_job(call->name, SAME_ADVICE, "PE %d called %s, but PE %d called %s", wf_pe.me,
               signature_text(fault->mine).chars, wf_members_pe(call->team->members, fault->peer),
               signature_text(fault->theirs).chars);
}

/* The team's members as the ranks of a window. A negative step wraps around, and back. */
static struct wf_window_view view_of(const struct wf_team *team, uint64_t place)
{
    struct wf_window_view all = wf_place_region(place)->view;
    return (struct wf_window_view){ wf_window_at(all, team->slots.first, 0),
                                    all.stride * (uint64_t)team->slots.step };
}

static void offer_windows(const struct wf_team_call *call, struct wf_collective *collective)
{
    const struct wf_choice *choice = &call->team->choice;
    uint64_t in = choice->direct_reads_inputs ? call->in_place : 0;
    uint64_t out = choice->direct_writes_outputs ? call->out_place : 0;
    if ((choice->direct_reads_inputs && !in) || (choice->direct_writes_outputs && !out))
        return;
    if (in)
        collective->in_view = view_of(call->team, in);
    if (out)
        collective->out_view = view_of(call->team, out);
    collective->header.in = in;
    collective->header.out = out;
    collective->direct = choice->direct;
}

/* Before this member's header, which lets the others write to its slots. */
static void furnish(const struct wf_team_call *call)
{
    struct wf_team *team = call->team;
    struct wf_error err;
    if (!team->furnished && wf_room_furnish(team->room, &team->fabric.layout, team->me, &err))
        wf_end_job(call->name, err.advice, "%s", err.what);
    team->furnished = true;
}

static void plan(const struct wf_team_call *call, struct wf_collective *collective)
{
    struct wf_team *team = call->team;
    if (call->work.count == 0) {
        collective->staged = (struct wf_plan){
            .rounds = 1, .rank = team->me, .ranks = team->members.size, .protocol = WF_EAGER
        };
        return;
    }
    struct wf_header wanted = wf_header_make(&call->work), planned = wf_header_make(&team->planned);
    if (!wf_headers_agree(&wanted, &planned)) {
        wf_plan_choose(&team->fabric, &call->work, team->me, &team->choice);
        team->planned = call->work;
    }
    collective->staged = team->choice.staged;
    if (collective->staged.protocol == WF_STREAM)
        furnish(call);
    if (team->choice.direct.phase_count > 0 && team->slots.size > 0)
        offer_windows(call, collective);
}

WF_INLINE void occupy(const char *call, struct wf_team *team)
{
    /* Acquire: pairs with the release in vacate; brings the engine's state from another thread. */
    if (atomic_load_explicit(&team->busy, memory_order_acquire) ||
        (wf_pe.threads && atomic_exchange_explicit(&team->busy, true, memory_order_acquire)))
        wf_end_job(call, "give each thread a team of its own",
                   "another thread is in a collective on the same team");
    atomic_store_explicit(&team->busy, true, memory_order_relaxed);
}

WF_INLINE void vacate(struct wf_team *team)
{
    wf_calls_increment(&wf_pe.comm->monitor.calls.completed); /* Threads may lose some. */
    atomic_store_explicit(&team->busy, false, memory_order_release);
}

static void run_task(const struct wf_team_call *call)
{
    static const struct wf_cpu_agent agent = { await, raise_fault, NULL },
                                     remote_agent = { await, raise_fault, wf_courier_attend };
    struct wf_team *team = call->team;
    team->call = call->name;
    wf_courier_quiet(call->name);

    struct wf_signature signature = signature_of(call);
    struct wf_collective collective;
    collective.header = wf_header_make(&signature);
    collective.in = call->in;
    collective.out = call->out;
    collective.scalar_at = NULL;
    collective.direct.phase_count = 0;
    plan(call, &collective);
    team->engine.reduce = call->reduce ? call->reduce : wf_pe.comm->cpu.reduce;
    struct run run;
    run.task = team->fresh_task;
    run.task.work = (struct wf_work){ .collectives = &collective, .collective_count = 1 };
    run.task.agent = team->doors ? &remote_agent : &agent;
    run.call = call;
    run.finalizers = (struct wf_finalizers){ 0 };
    wf_cpu_run(&run.task, 1); /* The agent lets no failure return. */
}

void wf_team_run(const struct wf_team_call *call)
{
    occupy(call->name, call->team);
    run_task(call);
    vacate(call->team);
}

WF_INLINE void prefetch_to_write(const char *at)
{
#ifdef __x86_64__ /* The builtin would prefetch to read, for the sake of the oldest models. */
    __asm__ volatile("prefetchw %0" : : "m"(*at));
#else
    __builtin_prefetch(at, 1);
#endif
}

/* What the engine does for a call without data, as long as all are mapped, agree and come soon.
 * Otherwise it gives false, and the engine can start the same call afresh. */
WF_INLINE bool exchange_headers(struct wf_team *team, const struct wf_header *mine)
{
    const struct wf_neighbour *first = team->neighbours, *end = first + team->members.size - 1;
    uint64_t call = team->engine.call;
    unsigned polls = 0;
    for (const struct wf_neighbour *peer = first; peer < end; peer++)
        wf_header_store((uint64_t *)peer->outboxes[call & 1], call, mine);
    wf_fence(); /* As in wf_cpu_wake. */
    for (const struct wf_neighbour *peer = first; peer < end; peer++) {
        prefetch_to_write(peer->outboxes[~call & 1]); /* That transfer hides behind the wait. */
        if (wf_may_sleep(peer->doorbell))
            wf_doorbell_ring(peer->doorbell);
    }
    for (const struct wf_neighbour *peer = first; peer < end; peer++) {
        const uint64_t *words = (const uint64_t *)peer->inboxes[call & 1];
        uint64_t tag = wf_header_tag(call);
        /* Acquire: pairs with the release of the last word, which so vouches for the others. */
        while ((wf_load_acquire(&words[LAST_HEADER_WORD]) ^ tag) > WF_HEADER_VALUE_MASK)
            if (!wf_pe_spin(&polls, 0))
                return false;
        if (wf_load_relaxed(&words[0]) != (tag | mine->count) ||
            wf_load_relaxed(&words[1]) != (tag | mine->call))
            return false;
    }
    team->engine.call++;
    return true;
}

void wf_team_sync(const char *call, struct wf_team *team)
{
    const struct wf_header header =
        wf_header_make(&(struct wf_signature){ .kind = WF_FAMILY_SYNC });
    occupy(call, team);
    wf_courier_quiet(call);
    if (!team->neighbours || !exchange_headers(team, &header))
        run_task(&(struct wf_team_call){ .name = call, .team = team, .family = WF_FAMILY_SYNC });
    vacate(team);
}

const struct wf_terms *wf_team_compare(const char *call, struct wf_team *team,
                                       enum wf_family family, const char *const *names,
                                       const struct wf_terms *mine)
{
    wf_team_run(&(struct wf_team_call){
        .name = call,
        .team = team,
        .family = family,
        .work = { .count = sizeof *mine, .kind = WF_ALL_GATHER, .type = WF_U8 },
        .in = mine,
        .out = team->terms });
    for (int member = 0; member < team->members.size; member++)
        for (int i = 0; names[i]; i++)
            if (team->terms[member].same[i] != mine->same[i])
                wf_end_job(call, SAME_ADVICE,
                           "%s is %" PRId64 " on PE %d, but %" PRId64 " on PE %d", names[i],
                           (int64_t)mine->same[i], wf_pe.me, (int64_t)team->terms[member].same[i],
                           wf_members_pe(team->members, member));
    return team->terms;
}
