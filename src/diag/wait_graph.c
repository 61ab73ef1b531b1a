/* diag/wait_graph.c: the graph of who waits for whom.
 *
 * A rank that is awaited and waits for nobody is an end, unless its actor is held up in another
 * communicator. Ends are spread backwards along the waits, the most telling first. A waiting rank
 * that none reaches leads to a cycle. */
#include "diag/verdict.h"

struct edge {
    struct wf_seat *from, *to;
};

struct graph {
    WF_ARRAY(struct edge) edges;
    struct wf_seat **list, **queue; /* each has room for all seats */
};

bool wf_is_long_wait(const struct wf_report *report, const struct wf_report_peer *peer)
{
    return peer->wait.age_ns >= WF_LONG_NS && peer->rank != report->rank &&
           report->error.cause == WF_OK && report->state != WF_RANK_REVOKED;
}

enum wf_verdict_kind wf_end_kind(const struct wf_seat *end)
{
    const struct wf_report *report = end->report;
    if (wf_seat_is_elsewhere(end))
        return WF_VERDICT_LATE;
    if (!report)
        return end->presence == WF_SEAT_MISSING ? WF_VERDICT_MISSING : WF_VERDICT_SILENT;
    if (report->driver_call[0] && report->driver_call_ns >= WF_LONG_NS)
        return WF_VERDICT_DRIVER;
    if (end->owed->number)
        return report->launched >= (int64_t)end->owed->number ? WF_VERDICT_STALLED
                                                              : WF_VERDICT_LATE;
    bool behind = report->completed != WF_UNKNOWN && report->completed < report->launched;
    return behind && report->device != WF_UNKNOWN ? WF_VERDICT_STALLED : WF_VERDICT_LATE;
}

static bool add_edge(struct graph *graph, struct wf_seat *from, struct wf_seat *to)
{
    if (!WF_ARRAY_RESERVE(graph->edges, 1))
        return false;
    graph->edges.items[graph->edges.count++] = (struct edge){ from, to };
    return true;
}

static void keep_longer(const struct wf_report_wait **kept, const struct wf_report_wait *wait)
{
    if (!*kept || wait->age_ns > (*kept)->age_ns)
        *kept = wait;
}

static bool add_waits(struct graph *graph, struct wf_seat *seat)
{
    for (size_t i = 0; i < seat->report->peers.count; i++) {
        const struct wf_report_peer *peer = &seat->report->peers.items[i];
        struct wf_seat *other = &seat->roster->seats[peer->rank];
        if (!wf_is_long_wait(seat->report, peer))
            continue;
        if (!add_edge(graph, seat, other))
            return false;
        keep_longer(&other->owed, &peer->wait);
        keep_longer(&seat->wait, &peer->wait);
        if (seat->wait == &peer->wait)
            seat->next = other;
    }
    return true;
}

static int compare_actors(const void *left, const void *right)
{
    const struct wf_seat *a = *(struct wf_seat *const *)left, *b = *(struct wf_seat *const *)right;
    return a->process != b->process ? wf_compare(a->process, b->process)
                                    : wf_compare(a->report->actor, b->report->actor);
}

/* `seats` have one actor. */
static bool add_hold_ups(struct graph *graph, struct wf_seat **seats, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct wf_seat *seat = seats[i];
        if (seat->wait || !seat->owed)
            continue;
        for (size_t j = 0; j < count; j++)
            if (seats[j]->wait && seats[j]->roster != seat->roster &&
                (!seat->next || seats[j]->wait->age_ns > seat->next->wait->age_ns))
                seat->next = seats[j];
        if (seat->next && !add_edge(graph, seat, seat->next))
            return false;
    }
    return true;
}

/* Ranks in one call may well wait for each other. A cycle that leaves the call says more. */
static void prefer_other_calls(const struct graph *graph)
{
    for (size_t i = 0; i < graph->edges.count; i++) {
        struct wf_seat *from = graph->edges.items[i].from, *to = graph->edges.items[i].to;
        if (from->wait && (!to->wait || to->wait->number != from->wait->number))
            from->next = to;
    }
}

static bool build(struct graph *graph, struct wf_analysis *analysis)
{
    size_t count = 0;
    for (size_t i = 0; i < analysis->seats.count; i++) {
        struct wf_seat *seat = &analysis->seats.items[i];
        if (seat->report && !add_waits(graph, graph->list[count++] = seat))
            return false;
    }
    qsort(graph->list, count, sizeof *graph->list, compare_actors);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && compare_actors(&graph->list[first], &graph->list[end]) == 0)
            end++;
        if (!add_hold_ups(graph, graph->list + first, end - first))
            return false;
    }
    prefer_other_calls(graph);
    return true;
}

static int compare_targets(const void *left, const void *right)
{
    const struct edge *a = left, *b = right;
    return (a->to > b->to) - (a->to < b->to);
}

int wf_compare_ends(const struct wf_seat *a, const struct wf_seat *b)
{
    int order = wf_compare(wf_end_kind(a), wf_end_kind(b));
    if (!order)
        order = wf_compare(b->owed->age_ns, a->owed->age_ns);
    return order ? order : (a > b) - (a < b);
}

static int compare_listed_ends(const void *left, const void *right)
{
    return wf_compare_ends(*(struct wf_seat *const *)left, *(struct wf_seat *const *)right);
}

static size_t first_edge_to(const struct graph *graph, const struct wf_seat *seat)
{
    size_t low = 0, high = graph->edges.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (graph->edges.items[middle].to < seat)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void spread(const struct graph *graph, struct wf_seat *end)
{
    const struct edge *edges = graph->edges.items;
    size_t count = 0;
    graph->queue[count++] = end->end = end;
    for (size_t done = 0; done < count; done++) {
        const struct wf_seat *seat = graph->queue[done];
        for (size_t i = first_edge_to(graph, seat); i < graph->edges.count && edges[i].to == seat;
             i++)
            if (!edges[i].from->end) {
                edges[i].from->end = end;
                graph->queue[count++] = edges[i].from;
            }
    }
}

static void find_ends(const struct graph *graph, struct wf_analysis *analysis)
{
    size_t count = 0;
    for (size_t i = 0; i < analysis->seats.count; i++)
        if (analysis->seats.items[i].owed && !analysis->seats.items[i].next)
            graph->list[count++] = &analysis->seats.items[i];
    qsort(graph->list, count, sizeof *graph->list, compare_listed_ends);
    qsort(graph->edges.items, graph->edges.count, sizeof(struct edge), compare_targets);
    for (size_t i = 0; i < count; i++)
        spread(graph, graph->list[i]);
}

enum wf_cause wf_follow_waits(struct wf_analysis *analysis, struct wf_error *err)
{
    struct wf_seat **room = calloc(2 * analysis->seats.count + 1, sizeof *room);
    if (!room)
        return wf_fail_memory(err, "an analysis");
    struct graph graph = { .list = room, .queue = room + analysis->seats.count };
    bool built = build(&graph, analysis);
    if (built && graph.edges.count)
        find_ends(&graph, analysis);
    free(graph.edges.items);
    free(room);
    return built ? WF_OK : wf_fail_memory(err, "an analysis");
}
