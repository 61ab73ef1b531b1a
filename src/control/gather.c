/* control/gather.c: exchanges in which each rank writes to each, because descriptors can only be
 * passed directly. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "control/session_state.h"

void wf_exchange_open(struct wf_session *session, enum wf_topic topic, const char *step,
                      const bool *excluded)
{
    session->gatherings[topic] =
        (struct wf_gathering){ step, wf_now_ns(), .recovers = topic == WF_TOPIC_RECOVERY };
    for (int rank = 0; rank < session->ranks; rank++) {
        struct wf_part *part = &session->peers[rank].parts[topic];
        part->awaited = !excluded || !excluded[rank];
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

static enum wf_cause check_share(const struct wf_session *session, enum wf_topic topic, int rank,
                                 size_t bytes, struct wf_error *err)
{
    const struct wf_message *share = session->peers[rank].parts[topic].share;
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
            WF_TRY(check_share(session, topic, rank, bytes, err));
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

static enum wf_cause gather(struct wf_session *session, enum wf_topic topic, const bool *excluded,
                            enum wf_cause cause, const struct wf_share *share, struct wf_error *err)
{
    wf_control_lock();
    wf_exchange_open(session, topic, share->step, excluded);
    cause = send_to_all(session, topic, cause, share, err);
    if (cause == WF_OK)
        cause = wf_exchange_await(session, topic, share->bytes, false, err);
    if (cause == WF_OK)
        cause = take_shares(session, topic, share, err);
    sort_arrivals(session, topic);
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
