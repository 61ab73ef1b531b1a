/* control/gather.c: gathers. In a small communicator each rank writes to each. A wide one makes a
 * tour, and only descriptors go straight to the ranks of the same host. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "control/tour.h"
#include "proto/mesh.h"

void wf_exchange_open(struct wf_session *session, enum wf_topic topic, const char *step,
                      const bool *excluded)
{
    session->gatherings[topic] =
        (struct wf_gathering){ step, wf_now_ns(), .recovers = topic == WF_TOPIC_RECOVERY };
    for (int rank = 0; rank < session->ranks; rank++) {
        struct wf_part *part = &session->peers[rank].parts[topic];
        part->included = part->awaited = !excluded || !excluded[rank];
        part->round += part->awaited;
    }
}

void wf_exchange_close(struct wf_session *session, enum wf_topic topic)
{
    session->gatherings[topic].step = NULL;
    for (int rank = 0; rank < session->ranks; rank++) {
        struct wf_part *part = &session->peers[rank].parts[topic];
        wf_message_destroy(part->share);
        *part = (struct wf_part){ .round = part->round };
    }
    for (struct wf_message **at = &session->messages, *message; session->wide && (message = *at);) {
        struct wf_message *next = message->next;
        if (wf_tour_dismiss(session, message))
            *at = next;
        else
            at = &message->next;
    }
}

struct wf_gathering wf_session_gathering(const struct wf_session *session, int peer)
{
    for (int topic = WF_TOPIC_COUNT - 1; topic >= 0; topic--)
        if (session->gatherings[topic].step &&
            (peer == WF_ANY_PEER || session->peers[peer].parts[topic].awaited))
            return session->gatherings[topic];
    return (struct wf_gathering){ 0 };
}

struct wf_frame wf_exchange_frame(const struct wf_session *session, enum wf_topic topic, int rank,
                                  enum wf_message_type type, size_t bytes)
{
    const struct wf_peer *peer = &session->peers[rank];
    struct wf_frame frame = wf_session_frame(session, &peer->member.address, type, bytes);
    frame.topic = (uint16_t)topic;
    frame.round = peer->parts[topic].round;
    snprintf(frame.step, sizeof frame.step, "%s", session->gatherings[topic].step);
    return frame;
}

/* Shares of later exchanges stay, and those of earlier ones go. */
static void sort_arrivals(struct wf_session *session, enum wf_topic topic)
{
    for (struct wf_message **at = &session->messages, *message; (message = *at);) {
        const struct wf_frame *frame = &message->frame;
        bool valid =
            frame->rank >= 0 && frame->rank < session->ranks && frame->topic < WF_TOPIC_COUNT;
        struct wf_part *part = valid ? &session->peers[frame->rank].parts[topic] : NULL;
        if (part && (frame->topic != topic || frame->round > part->round)) {
            at = &message->next;
            continue;
        }
        *at = message->next;
        if (part && frame->round == part->round && part->awaited) {
            part->share = message;
            part->awaited = false;
        } else {
            wf_message_destroy(message);
        }
    }
}

enum wf_cause wf_exchange_check(const struct wf_session *session, enum wf_topic topic,
                                const struct wf_message *share, size_t bytes, struct wf_error *err)
{
    int rank = share->frame.rank;
    const char *step = session->gatherings[topic].step;
    if (share->frame.type == WF_MESSAGE_FAILURE && wf_message_error(share, err))
        return err->cause;
    bool same_step = strncmp(share->frame.step, step, WF_STEP_BYTES - 1) == 0;
    if (same_step && share->frame.bytes == bytes)
        return WF_OK;
    return wf_fail(err, WF_USAGE, rank, "make the same calls in the same order on every rank",
                   "ranks disagree: rank %d is %s, but %s is %s", session->rank, step,
                   wf_member_name(&session->peers[rank].member, rank).text,
                   same_step ? "in another such call" : share->frame.step);
}

/* Sets *done if no rank is awaited. Fails on news that some share will never come. */
static enum wf_cause review(struct wf_session *session, enum wf_topic topic, size_t bytes,
                            bool tolerant, bool *done, struct wf_error *err)
{
    enum wf_peer_state hopeless = topic == WF_TOPIC_ORDINARY ? WF_PEER_STOPPED : WF_PEER_GONE;
    int first_lost = -1;
    sort_arrivals(session, topic);
    *done = true;
    for (int rank = 0; rank < session->ranks; rank++) {
        struct wf_peer *peer = &session->peers[rank];
        struct wf_part *part = &peer->parts[topic];
        if (part->share)
            WF_TRY(wf_exchange_check(session, topic, part->share, bytes, err));
        part->awaited &= !(tolerant && peer->state >= hopeless);
        *done &= !part->awaited;
        if (part->awaited && peer->state >= hopeless &&
            (first_lost < 0 || peer->order < session->peers[first_lost].order))
            first_lost = rank;
    }
    if (first_lost < 0)
        return WF_OK;
    *err = (topic == WF_TOPIC_ORDINARY ? wf_session_departure : wf_session_why_gone)(session,
                                                                                     first_lost);
    return err->cause;
}

enum wf_cause wf_exchange_await(struct wf_session *session, enum wf_topic topic, size_t bytes,
                                bool tolerant, struct wf_error *err)
{
    for (bool done;; wf_control_wait(&session->news, WF_SECOND)) {
        if (session->left.cause != WF_OK)
            return wf_session_interruption(session, err);
        if (review(session, topic, bytes, tolerant, &done, err) != WF_OK) {
            wf_session_interruption(session, err); /* This process's own trouble may be why. */
            return err->cause;
        }
        if (done)
            return WF_OK;
        WF_TRY(wf_session_interruption(session, err));
        if (topic == WF_TOPIC_ORDINARY && session->stopped.cause != WF_OK) {
            *err = session->stopped;
            return err->cause;
        }
    }
}

/* Once there is a failure, the remaining ranks are sent that instead of the share. */
static enum wf_cause send_to_all(struct wf_session *session, enum wf_topic topic,
                                 enum wf_cause cause, const struct wf_share *share,
                                 struct wf_error *err)
{
    for (int rank = 0; rank < session->ranks; rank++) {
        struct wf_peer *peer = &session->peers[rank];
        if (!peer->parts[topic].awaited)
            continue;
        struct wf_frame frame =
            wf_exchange_frame(session, topic, rank, WF_MESSAGE_SHARE, share->bytes);
        if (cause == WF_OK)
            cause =
                wf_control_send(peer->line, &frame, share->mine, share->fds ? share->fd : -1, err);
        if (cause != WF_OK) {
            struct wf_error words =
                wf_member_blame(&session->peers[session->rank].member, session->rank, err);
            frame = wf_exchange_frame(session, topic, rank, WF_MESSAGE_FAILURE, sizeof words);
            wf_control_notify(peer->line, &peer->member.address.process, &frame, &words);
        }
    }
    return cause;
}

static enum wf_cause take_shares(struct wf_session *session, enum wf_topic topic,
                                 const struct wf_share *share, struct wf_error *err)
{
    for (int rank = 0; rank < session->ranks; rank++) {
        const struct wf_message *message = session->peers[rank].parts[topic].share;
        if (message && message->frame.has_fd && message->fd < 0) {
            errno = EMFILE;
            return wf_fail_errno(err, "cannot receive the shared memory of rank %d", rank);
        }
    }
    for (int rank = 0; rank < session->ranks; rank++) {
        struct wf_message *message = session->peers[rank].parts[topic].share;
        if (message && share->bytes > 0)
            memcpy((char *)share->all + (size_t)rank * share->bytes, message->body, share->bytes);
        if (message && share->fds) {
            share->fds[rank] = message->fd;
            message->fd = -1;
        }
    }
    return WF_OK;
}

static enum wf_cause pass_descriptor(struct wf_session *session, enum wf_topic topic, int fd,
                                     struct wf_error *err)
{
    for (int rank = 0; rank < session->ranks; rank++) {
        const struct wf_peer *peer = &session->peers[rank];
        if (!peer->parts[topic].included || peer->remote)
            continue;
        struct wf_frame frame = wf_exchange_frame(session, topic, rank, WF_MESSAGE_SHARE, 0);
        WF_TRY(wf_control_send(peer->line, &frame, NULL, fd, err));
    }
    return WF_OK;
}

static enum wf_cause take_descriptors(struct wf_session *session, enum wf_topic topic, int *fds,
                                      struct wf_error *err)
{
    session->gatherings[topic].toured = false;
    for (int rank = 0; rank < session->ranks; rank++) {
        struct wf_part *part = &session->peers[rank].parts[topic];
        part->awaited = part->included && !session->peers[rank].remote;
    }
    WF_TRY(wf_exchange_await(session, topic, 0, false, err));
    WF_TRY(take_shares(session, topic, &(struct wf_share){ .fds = fds }, err));
    for (int rank = 0; rank < session->ranks; rank++)
        if (session->peers[rank].parts[topic].included && session->peers[rank].remote)
            fds[rank] = -1;
    return WF_OK;
}

static enum wf_cause gather_by_tour(struct wf_tour *tour, enum wf_cause cause,
                                    const struct wf_share *share, struct wf_error *err)
{
    struct wf_session *session = tour->session;
    size_t bytes = share->bytes;
    char *all = cause == WF_OK ? calloc((size_t)session->ranks, bytes + 1) : NULL;
    if (cause == WF_OK && !all)
        cause = wf_fail_memory(err, "the shares of all ranks");
    if (cause == WF_OK && bytes > 0)
        memcpy(all + (size_t)session->rank * bytes, share->mine, bytes);
    if (cause == WF_OK && share->fds)
        cause = pass_descriptor(session, tour->topic, share->fd, err);
    tour->data = all;
    cause = wf_tour_run(tour, cause, err);
    if (cause == WF_OK && tour->topic == WF_TOPIC_ORDINARY)
        session->gathers = session->peers[session->rank].parts[tour->topic].round;
    for (int rank = 0; cause == WF_OK && all && bytes > 0 && rank < session->ranks; rank++)
        if (session->peers[rank].parts[tour->topic].included)
            memcpy((char *)share->all + (size_t)rank * bytes, all + (size_t)rank * bytes, bytes);
    free(all);
    if (cause == WF_OK && share->fds)
        cause = take_descriptors(session, tour->topic, share->fds, err);
    return cause;
}

static enum wf_cause gather_directly(struct wf_session *session, enum wf_topic topic,
                                     enum wf_cause cause, const struct wf_share *share,
                                     struct wf_error *err)
{
    cause = send_to_all(session, topic, cause, share, err);
    if (cause == WF_OK)
        cause = wf_exchange_await(session, topic, share->bytes, false, err);
    if (cause == WF_OK)
        cause = take_shares(session, topic, share, err);
    sort_arrivals(session, topic);
    return cause;
}

/* What this rank has told the others, if that has ended their wait for it. A share sent after that
 * would let the gather succeed for some of them, as if the rank were still there. */
static const struct wf_error *farewell(const struct wf_session *session, enum wf_topic topic)
{
    if (session->left.cause != WF_OK)
        return &session->left;
    bool stopped = topic == WF_TOPIC_ORDINARY && session->stopped.cause != WF_OK;
    return stopped && session->ranks > 1 ? &session->stopped : NULL;
}

static enum wf_cause gather(struct wf_session *session, enum wf_topic topic, const bool *excluded,
                            enum wf_cause cause, const struct wf_share *share, struct wf_error *err)
{
    wf_control_lock();
    wf_exchange_open(session, topic, share->step, excluded);
    struct wf_tour tour = {
        .session = session, .topic = topic, .excluded = excluded, .bytes = share->bytes
    };
    const struct wf_error *why = farewell(session, topic);
    if (!why) {
        cause = session->wide ? gather_by_tour(&tour, cause, share, err)
                              : gather_directly(session, topic, cause, share, err);
    } else if (cause == WF_OK) {
        *err = *why;
        cause = why->cause;
    }
    wf_exchange_close(session, topic);
    wf_control_unlock();
    return cause;
}

enum wf_cause wf_session_gather(struct wf_session *session, enum wf_cause cause,
                                const struct wf_share *share, struct wf_error *err)
{
    return gather(session, WF_TOPIC_ORDINARY, NULL, cause, share, err);
}

enum wf_cause wf_session_gather_among(struct wf_session *session, const bool *excluded,
                                      enum wf_cause cause, const struct wf_share *share,
                                      struct wf_error *err)
{
    return gather(session, WF_TOPIC_RECOVERY, excluded, cause, share, err);
}

static bool is_marked(const void *list, int rank)
{
    return ((const unsigned char *)list)[rank];
}

enum wf_cause wf_session_compare_exclusions(const struct wf_session *session, const void *mine,
                                            int peer, const void *theirs, struct wf_error *err)
{
    char my_list[128], their_list[128];
    if (memcmp(mine, theirs, (size_t)session->ranks) == 0)
        return WF_OK;
    wf_ranks_text(my_list, sizeof my_list, session->ranks, is_marked, mine);
    wf_ranks_text(their_list, sizeof their_list, session->ranks, is_marked, theirs);
    return wf_fail(
        err, WF_USAGE, peer, "pass the same list on every rank, or let weft_comm_shrink find it",
        "ranks disagree about a shrink: rank %d excludes rank %s, but %s excludes rank %s",
        session->rank, my_list, wf_member_name(&session->peers[peer].member, peer).text,
        their_list);
}

void wf_close_all(const int *fds, int count)
{
    for (int i = 0; i < count; i++)
        if (fds[i] >= 0)
            close(fds[i]);
}

enum wf_cause wf_session_agree(struct wf_session *session, enum wf_cause cause, const char *step,
                               struct wf_error *err)
{
    return wf_session_gather(session, cause, &(struct wf_share){ .step = step }, err);
}

enum wf_cause wf_session_vote(struct wf_session *session, enum wf_cause cause, const char *step,
                              bool yes, bool *all, struct wf_error *err)
{
    bool votes[WF_MAX_RANKS];
    struct wf_share share = { step, &yes, votes, sizeof yes, -1, NULL };
    WF_TRY(wf_session_gather(session, cause, &share, err));
    *all = !memchr(votes, false, (size_t)session->ranks);
    return WF_OK;
}
