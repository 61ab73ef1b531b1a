/* control/session.h: one rank's control link to the other ranks of a communicator.
 *
 * A session keeps no time once the members are known: its observer ends the waits that last too
 * long. One thread at a time joins, adopts or gathers (gather.h); any thread may leave. */
#pragma once
#include "control/root.h"

struct wf_session;

/* All run under the control lock. Any may be NULL. */
struct wf_session_observer {
    void *context;
    void (*departed)(void *context, int peer); /* it is no longer present; once a peer */
    void (*evicted)(void *context, const struct wf_error *why); /* a peer gave up on this rank */
    void (*message)(void *context, struct wf_message *message); /* takes it over */
    void (*tick)(void *context, uint64_t now_ns);
    void (*cut_off)(void *context,
                    const struct wf_error *why); /* it cannot open a line; it must leave */
};

/* Has an address at once. *out is set under the lock, before the observer hears anything. */
enum wf_cause wf_session_create(struct wf_session_observer observer, struct wf_session **out,
                                struct wf_error *err);

/* wf_session_leave must come first, or the members may wait for this rank. */
void wf_session_destroy(struct wf_session *session);

struct wf_member wf_session_self(const struct wf_session *session);

/* Takes a seat at the rendezvous, without waiting. From then on the control thread can speak for
 * this rank, whatever becomes of the caller's thread. */
enum wf_cause wf_session_join(struct wf_session *session, const struct wf_id *id, int rank,
                              int ranks, uint64_t timeout_ms, struct wf_error *err);

/* After that: waits until all ranks have joined. */
enum wf_cause wf_session_await_members(struct wf_session *session, struct wf_error *err);

/* Instead of joining: takes a copy of members that were learnt some other way. */
enum wf_cause wf_session_adopt(struct wf_session *session, int rank, int ranks,
                               const struct wf_member *members, struct wf_error *err);

/* Once the members are known. */
const struct wf_member *wf_session_member(const struct wf_session *session, int rank);
bool wf_session_is_remote(const struct wf_session *session, int peer);

/* The ranks of this host, this one included. */
struct wf_locals {
    int first, count;
};
struct wf_locals wf_session_locals(const struct wf_session *session);

/* Tells the peers, once, that this rank will do nothing more, and ends its own waits with `why`.
 * Never waits. */
void wf_session_leave(struct wf_session *session, const struct wf_error *why);

/* Leaves after a failed set-up. If the members are still to come, it waits for the rendezvous for
 * up to a second, so that they all hear why. */
void wf_session_abandon(struct wf_session *session, const struct wf_error *why);

/* The rest needs the control lock. */

void wf_session_leave_locked(struct wf_session *session, const struct wf_error *why);

/* Tells the peers, once, that this rank will move no more data, and ends its ordinary gathers. */
void wf_session_stop(struct wf_session *session, const struct wf_error *why);

/* Has all ranks take the one that `why` blames as gone, and tells that one too. */
void wf_session_evict(struct wf_session *session, const struct wf_error *why);

/* Ends set-up: the session has all the connections that it keeps. */
void wf_session_settle(struct wf_session *session);

/* What must end any wait, if anything. */
enum wf_cause wf_session_interruption(const struct wf_session *session, struct wf_error *err);

bool wf_session_has_members(const struct wf_session *session);

/* Whether a message to that peer costs no new connection. */
bool wf_session_has_line(const struct wf_session *session, int peer);

enum wf_peer_state wf_session_peer_state(const struct wf_session *session, int peer);

/* 1 for the first peer that ceased to be present, and so on; 0 for one that is. */
int wf_session_peer_order(const struct wf_session *session, int peer);

/* Why a peer ceased to be present. */
struct wf_error wf_session_departure(const struct wf_session *session, int peer);

/* The member that sent it, or -1. Unlike the frame's rank, this is right for a sender that does not
 * know the members yet. */
int wf_session_sender(const struct wf_session *session, const struct wf_message *message);

/* For a peer's observer. It may be lost, if memory is short. */
void wf_session_send(struct wf_session *session, int peer, enum wf_message_type type,
                     const void *body, size_t bytes);
void wf_session_reply(struct wf_session *session, const struct wf_message *to,
                      enum wf_message_type type, const void *body, size_t bytes);
