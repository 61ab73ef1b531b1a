/* control/session_state.h: the inside of a session, for the files that make it up. All of it needs
 * the control lock. */
#pragma once
#include "control/control.h"
#include "control/gather.h"
#include "control/subscriber.h"

enum wf_topic { WF_TOPIC_ORDINARY, WF_TOPIC_RECOVERY, WF_TOPIC_COUNT };

/* A peer's part in the exchanges of one topic. */
struct wf_part {
    uint64_t round; /* how many have included it */
    bool awaited;
    struct wf_message *share; /* during an exchange, once it has come */
};

struct wf_peer {
    struct wf_member member;
    struct wf_line *line;
    enum wf_peer_state state;
    int order;
    struct wf_error *why_stopped, *why_gone; /* NULL if it did not say */
    struct wf_part parts[WF_TOPIC_COUNT];
};

struct wf_session {
    struct wf_inbox inbox;
    struct wf_session_observer observer;
    pthread_cond_t news;
    int rank, ranks;
    struct wf_peer *peers; /* NULL until the members are known */
    int departures;
    struct wf_message *messages; /* not yet consumed, oldest first */
    struct wf_gathering gatherings[WF_TOPIC_COUNT];
    struct wf_subscriber *subscribers;
    uint64_t subscriptions;

    /* While joining. */
    struct wf_line *root;
    struct wf_id id;
    uint64_t timeout_ns, heard_root_ns;
    struct wf_error refusal;
    bool root_unaware; /* this process lacked the means to connect to it */

    bool settled;
    struct wf_error trouble; /* of the control thread, until then */
    struct wf_error stopped, left;
    bool told; /* the peers know of `left` */
};

struct wf_frame wf_session_frame(const struct wf_session *session, const struct wf_address *to,
                                 enum wf_message_type type, size_t bytes);

/* For a peer that is gone. */
struct wf_error wf_session_why_gone(const struct wf_session *session, int peer);

/* `members` needs no alignment. */
enum wf_cause wf_session_adopt_locked(struct wf_session *session, const void *members,
                                      struct wf_error *err);

/* In join.c: takes over a message of the rendezvous, or with NULL, hears that it is gone. */
void wf_session_hear_root(struct wf_session *session, struct wf_message *message);

/* In subscriber.c: takes over a message for one. */
void wf_subscribers_hear(struct wf_session *session, struct wf_message *message);

/* In gather.c: the steps of an exchange. Opening one awaits all ranks but the `excluded`, which may
 * be NULL. A tolerant wait goes on without the ranks that are gone. */
void wf_exchange_open(struct wf_session *session, enum wf_topic topic, const char *step,
                      const bool *excluded);
struct wf_frame wf_exchange_frame(const struct wf_session *session, enum wf_topic topic, int peer,
                                  enum wf_message_type type, size_t bytes);
enum wf_cause wf_exchange_await(struct wf_session *session, enum wf_topic topic, size_t bytes,
                                bool tolerant, struct wf_error *err);
void wf_exchange_close(struct wf_session *session, enum wf_topic topic);
