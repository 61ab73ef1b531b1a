/* control/tour.c: a sweep's messages, and what makes it fail. */
#include "control/tour.h"

#include <string.h>

#include "base/clock.h"

/* A rank that fails tells its neighbours in the tree why, and may then leave for some other stated
 * reason. That news travels faster, so those further off give the real reason time to come. */
#define DOOM_NS (500 * WF_MS)

static bool is_out(const struct wf_sweep *sweep, int rank)
{
    const struct wf_tour *tour = (const struct wf_tour *)sweep;
    return tour->merge ? tour->session->peers[rank].state == WF_PEER_GONE
                       : tour->excluded && tour->excluded[rank];
}

/* Where in the data a word from rank `from` belongs. */
static size_t extent(const struct wf_tour *tour, int from, enum wf_sweep_word word, char **start)
{
    int ranks = tour->session->ranks, first = word == WF_SWEEP_PART && !tour->merge ? from : 0;
    *start = tour->bytes > 0 ? (char *)tour->data + (size_t)first * tour->bytes : NULL;
    return tour->bytes * (tour->merge ? 1 : (size_t)wf_sweep_span(first, ranks));
}

/* Ranks that exclude different ranks see different trees, so they compare lists along each edge. */
static void send_word(struct wf_sweep *sweep, int to, enum wf_sweep_word word)
{
    struct wf_tour *tour = (struct wf_tour *)sweep;
    char *start;
    size_t bytes = extent(tour, sweep->rank, word, &start);
    if (word == WF_SWEEP_ASK)
        bytes = tour->excluded ? (size_t)sweep->ranks : 0;
    struct wf_frame frame =
        wf_exchange_frame(tour->session, tour->topic, to, WF_MESSAGE_ASK + word, bytes);
    if (tour->failure.cause == WF_OK)
        wf_peers_send(tour->session, to, &frame,
                      word == WF_SWEEP_ASK ? (const void *)tour->excluded : start, &tour->failure);
}

static void sum_up(struct wf_sweep *sweep)
{
    struct wf_tour *tour = (struct wf_tour *)sweep;
    tour->departures = tour->session->departures;
    if (tour->merge)
        tour->merge(tour, NULL);
}

static enum wf_cause hear(struct wf_tour *tour, const struct wf_message *message)
{
    enum wf_sweep_word word = message->frame.type - WF_MESSAGE_ASK;
    int from = message->frame.rank;
    char *start;
    size_t bytes = extent(tour, from, word, &start);
    if (word == WF_SWEEP_ASK)
        bytes = tour->excluded ? (size_t)tour->session->ranks : 0;
    WF_TRY(wf_exchange_check(tour->session, tour->topic, message, bytes, &tour->failure));
    if (message->frame.type == WF_MESSAGE_FAILURE)
        return WF_OK; /* It was spoilt. */
    if (word == WF_SWEEP_ASK && tour->excluded)
        WF_TRY(wf_session_compare_exclusions(tour->session, tour->excluded, from, message->body,
                                             &tour->failure));
    if (!wf_sweep_hear(&tour->sweep, from, word) || bytes == 0)
        return WF_OK;
    if (tour->merge && word == WF_SWEEP_PART)
        tour->merge(tour, message->body);
    else
        memcpy(start, message->body, bytes);
    return WF_OK;
}

static void answer_straggler(struct wf_session *session, const struct wf_frame *asked)
{
    uint64_t last = session->peers[asked->rank].last_consent;
    bool wants_verdict = session->verdict && asked->round + 1 == last;
    if (asked->topic != WF_TOPIC_RECOVERY || session->left.cause != WF_OK ||
        (asked->type != WF_MESSAGE_ASK && asked->type != WF_MESSAGE_PART) ||
        (!wants_verdict && asked->round != last))
        return;
    struct wf_frame frame =
        wf_session_frame(session, &session->peers[asked->rank].member.address, WF_MESSAGE_RESULT,
                         wants_verdict ? session->verdict_bytes : 0);
    frame.topic = asked->topic;
    frame.round = asked->round;
    memcpy(frame.step, asked->step, sizeof frame.step);
    wf_peers_notify(session, asked->rank, &frame, wants_verdict ? session->verdict : NULL);
}

static bool is_valid(const struct wf_session *session, const struct wf_frame *frame)
{
    return frame->rank >= 0 && frame->rank < session->ranks && frame->topic < WF_TOPIC_COUNT;
}

bool wf_tour_dismiss(struct wf_session *session, struct wf_message *message)
{
    const struct wf_frame *frame = &message->frame;
    if (session->wide && is_valid(session, frame)) {
        const struct wf_part *part = &session->peers[frame->rank].parts[frame->topic];
        if (frame->round > part->round || (frame->round == part->round && part->included))
            return false;
        answer_straggler(session, frame);
    }
    wf_message_destroy(message);
    return true;
}

/* Gives the rank whose message has failed the tour, or -1. */
static int take_messages(struct wf_tour *tour)
{
    struct wf_session *session = tour->session;
    for (struct wf_message **at = &session->messages, *message; (message = *at);) {
        const struct wf_frame *frame = &message->frame;
        int from = frame->rank;
        const struct wf_part *part =
            is_valid(session, frame) ? &session->peers[from].parts[tour->topic] : NULL;
        if (!part || frame->type == WF_MESSAGE_SHARE || frame->topic != tour->topic ||
            frame->round != part->round || !part->included) {
            at = &message->next;
            continue;
        }
        *at = message->next;
        enum wf_cause cause = hear(tour, message);
        wf_message_destroy(message);
        if (cause != WF_OK)
            return from;
    }
    return -1;
}

static void mark_awaited(const struct wf_tour *tour)
{
    const struct wf_sweep *sweep = &tour->sweep;
    struct wf_peer *peers = tour->session->peers;
    int parent = wf_sweep_parent(sweep);
    for (int rank = 0; rank < sweep->ranks; rank++)
        peers[rank].parts[tour->topic].awaited = rank == parent && rank == sweep->reported_to;
    for (int child = -1; (child = wf_sweep_next_child(sweep, child)) >= 0;)
        peers[child].parts[tour->topic].awaited = !wf_sweep_has_part(sweep, child);
}

/* A rank that has left after this one reported may have had the result, unless it says otherwise.
 */
static void look_for_losses(struct wf_tour *tour)
{
    const struct wf_session *session = tour->session;
    bool ordinary = tour->topic == WF_TOPIC_ORDINARY, needed = false;
    int parent = wf_sweep_parent(&tour->sweep), first = -1;
    for (int rank = 0; session->departures > 0 && rank < session->ranks; rank++) {
        const struct wf_peer *peer = &session->peers[rank];
        const struct wf_part *part = &peer->parts[tour->topic];
        if (!part->included || peer->state < (ordinary ? WF_PEER_STOPPED : WF_PEER_GONE))
            continue;
        bool near = part->awaited || rank == parent;
        bool unfinished =
            tour->sweep.reported_to < 0 ||
            (ordinary && (peer->order <= tour->departures || peer->gathers < part->round));
        needed |= near;
        if ((near || unfinished) && (first < 0 || peer->order < session->peers[first].order))
            first = rank;
    }
    if (first < 0)
        return;
    if (!tour->doomed_ns)
        tour->doomed_ns = wf_now_ns();
    if (needed || wf_control_elapsed_ns(tour->doomed_ns) >= DOOM_NS)
        tour->failure = (ordinary ? wf_session_departure : wf_session_why_gone)(session, first);
}

static void tell_failure(const struct wf_tour *tour, int to)
{
    struct wf_session *session = tour->session;
    if (to < 0 || session->peers[to].state == WF_PEER_GONE)
        return;
    struct wf_error words =
        wf_member_blame(&session->peers[session->rank].member, session->rank, &tour->failure);
    struct wf_frame frame =
        wf_exchange_frame(session, tour->topic, to, WF_MESSAGE_FAILURE, sizeof words);
    wf_peers_notify(session, to, &frame, &words);
}

/* The source may not be a neighbour, if the two disagree about the tree. */
static void spread_failure(const struct wf_tour *tour, int source)
{
    tell_failure(tour, source);
    if (wf_sweep_parent(&tour->sweep) != source)
        tell_failure(tour, wf_sweep_parent(&tour->sweep));
    for (int child = -1; (child = wf_sweep_next_child(&tour->sweep, child)) >= 0;)
        if (child != source)
            tell_failure(tour, child);
}

/* True if it is over. */
static bool take_step(struct wf_tour *tour, int *source)
{
    if ((*source = take_messages(tour)) >= 0 || wf_sweep_advance(&tour->sweep))
        return true;
    mark_awaited(tour);
    if (tour->sweep.starved)
        wf_fail_memory(&tour->failure, "the state of an exchange");
    else if (!tour->merge && tour->failure.cause == WF_OK)
        look_for_losses(tour);
    return wf_session_interruption(tour->session, &tour->failure) != WF_OK ||
           tour->failure.cause != WF_OK;
}

/* Sets *announced for an error that the others hear of as a notice. */
static void go_round(struct wf_tour *tour, int *source, bool *announced)
{
    struct wf_session *session = tour->session;
    while (session->left.cause == WF_OK) {
        if (take_step(tour, source))
            return;
        if (tour->topic == WF_TOPIC_ORDINARY && session->stopped.cause != WF_OK)
            break;
        wf_control_wait(&session->news, tour->doomed_ns ? DOOM_NS / 4 : WF_SECOND);
    }
    tour->failure = session->left.cause != WF_OK ? session->left : session->stopped;
    *announced = true;
}

enum wf_cause wf_tour_run(struct wf_tour *tour, enum wf_cause cause, struct wf_error *err)
{
    static const struct wf_sweep_driver driver = { is_out, send_word, sum_up };
    struct wf_session *session = tour->session;
    int source = -1;
    bool announced = false;
    tour->sweep = wf_sweep_make(&driver, session->rank, session->ranks);
    tour->sweep.asks_all = tour->excluded != NULL;
    session->gatherings[tour->topic].toured = true;
    if (cause == WF_OK)
        go_round(tour, &source, &announced);
    else
        tour->failure = *err;
    if (tour->failure.cause != WF_OK && !announced && !tour->merge)
        spread_failure(tour, source);
    wf_sweep_clear(&tour->sweep);
    if (tour->failure.cause != WF_OK)
        *err = tour->failure;
    return tour->failure.cause;
}
