/* control/session_state.h: the inside of a session, for the files that make it up. All of it needs
 * the control lock. */
#pragma once
#include "base/array.h"
#include "control/control.h"
#include "control/gather.h"
#include "control/gossip.h"
#include "control/growth.h"
#include "control/subscriber.h"

enum wf_topic { WF_TOPIC_ORDINARY, WF_TOPIC_RECOVERY, WF_TOPIC_COUNT };

/* A peer's part in the exchanges of one topic. */
struct wf_part {
    uint64_t round;           /* how many have included it */
    bool included, awaited;   /* in the one that is open */
    struct wf_message *share; /* during an exchange, once it has come */
};

struct wf_peer {
    struct wf_member member;
    struct wf_line *line; /* or NULL */
    bool remote;
    bool kept;        /* the line is for good, and the peer has one back */
    uint64_t used_ns; /* of any other line */
    enum wf_peer_state state, rumoured;
    int order;
    uint64_t suspected_ns;                   /* it has been found gone, and may yet say why */
    uint64_t gathers;                        /* as in its first notice */
    uint64_t last_consent;                   /* its round in the second tour of that */
    struct wf_error *why_stopped, *why_gone; /* NULL if it did not say */
    struct wf_part parts[WF_TOPIC_COUNT];
};

#define WF_ALL_GATHERS UINT64_MAX

/* That a rank has stopped or gone. */
struct wf_notice {
    int32_t rank;
    uint32_t type;    /* of the message that it came in first */
    uint64_t gathers; /* the last ordinary one that it finished, or WF_ALL_GATHERS if unknown */
};

/* A neighbour in the lobby's tree. */
struct wf_companion {
    int rank;
    struct wf_member member;
    struct wf_line *line; /* of a follower */
};

/* What is known of the id for one grow. */
struct wf_invited {
    struct wf_invitation first;
    int rival; /* a rank that has another id, or -1 */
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
    uint64_t grows;
    struct wf_invited invited[4]; /* a peer may be some grows ahead */

    /* For more ranks than WEFT_DIRECT_RANKS. */
    bool wide, gossips; /* the second: and they are on several hosts */
    int borrowed_lines, suspects;
    uint64_t reviewed_ns;
    uint64_t gathers; /* as in struct wf_notice */
    struct wf_gossip gossip;
    WF_ARRAY(struct wf_notice) notices;
    const void *verdict; /* during the second tour of a consent */
    size_t verdict_bytes;
    struct wf_error shortage; /* of what a line needs; until the observer has heard */

    /* While joining. */
    struct wf_line *root; /* to the root, or to the usher */
    bool ushered, ushers; /* it follows a rank; it can take followers */
    struct wf_companion usher, followers[WF_MAX_FAN];
    struct wf_lobby lobby;
    int depth; /* in the lobby */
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

/* `members` needs no alignment. */
enum wf_cause wf_session_adopt_locked(struct wf_session *session, const void *members,
                                      struct wf_error *err);

/* In peers.c. After an error the table may be there, with lines missing. */
enum wf_cause wf_peers_create(struct wf_session *session, const void *members,
                              struct wf_error *err);
void wf_peers_destroy(struct wf_session *session);
void wf_peers_tick(struct wf_session *session, uint64_t now_ns);

/* As wf_control_send and wf_control_notify. Each opens a line if there is none. */
enum wf_cause wf_peers_send(struct wf_session *session, int peer, const struct wf_frame *frame,
                            const void *body, struct wf_error *err);
void wf_peers_notify(struct wf_session *session, int peer, const struct wf_frame *frame,
                     const void *body);

/* In departures.c: the ways to learn of one. A notice; the same at second hand, with a reason or
 * NULL; a broken line; and a closed inbox. */
void wf_departures_hear(struct wf_session *session, const struct wf_message *message);
void wf_departures_hear_say(struct wf_session *session, struct wf_notice notice,
                            const struct wf_error *why);
void wf_departures_hear_break(struct wf_session *session, const struct wf_line *line);
void wf_departures_hear_closed(struct wf_session *session, const struct wf_message *message);
void wf_departures_tick(struct wf_session *session);

/* Tells the peers, once they are known, that this rank has left; and one peer all that again. */
void wf_departures_announce(struct wf_session *session);
void wf_departures_repeat(struct wf_session *session, int peer);

/* For a peer that is gone. */
struct wf_error wf_session_why_gone(const struct wf_session *session, int peer);

/* In news.c. What is added goes out at the next tick or flush, with the reason that is kept then.
 */
void wf_news_open(struct wf_session *session);
void wf_news_add(struct wf_session *session, struct wf_notice notice);
void wf_news_flush(struct wf_session *session);
void wf_news_tick(struct wf_session *session, uint64_t now_ns);
void wf_news_hear(struct wf_session *session, const struct wf_message *message);

/* In join.c: takes over a message of the rendezvous, or with NULL, hears that it is gone. */
void wf_session_hear_root(struct wf_session *session, struct wf_message *message);

/* In usher.c: a rank's part in the lobby. Hearing is for a guest or a welcome. */
void wf_usher_open(struct wf_session *session);
void wf_usher_hear(struct wf_session *session, const struct wf_message *message);
void wf_usher_hear_break(struct wf_session *session, const struct wf_line *line);
void wf_usher_pass_on(struct wf_session *session, const struct wf_message *answer);

/* The error for an usher whose line has broken. The root hears it too. */
struct wf_error wf_usher_report_loss(struct wf_session *session);

/* Lets the followers go, after a refusal unless `why` is NULL. */
void wf_usher_close(struct wf_session *session, const struct wf_error *why);

/* In growth.c: hearing an invitation, and what must end a grow's waits, if anything. */
void wf_growth_hear(struct wf_session *session, const struct wf_message *message);
enum wf_cause wf_growth_check(const struct wf_growth *growth, struct wf_error *err);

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
enum wf_cause wf_exchange_check(const struct wf_session *session, enum wf_topic topic,
                                const struct wf_message *share, size_t bytes, struct wf_error *err);
void wf_exchange_close(struct wf_session *session, enum wf_topic topic);
