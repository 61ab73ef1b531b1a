/* control/wire.h: addresses, and the frames that control sockets carry. */
#pragma once
#include <sys/socket.h>
#include <sys/un.h>

#include "base/error.h"
#include "control/endpoints.h"

/* Ranks whose wire versions differ refuse each other. The layout of a frame, of an id and of the
 * first word of a join stays the same in every version, so that they can say so. */
#define WF_WIRE_VERSION 3
#define WF_MAX_MESSAGE_BYTES (64 * WF_MIB) /* a tree passes on the shares of all ranks at once */

struct wf_key {
    unsigned char bytes[16];
};

struct wf_process {
    struct wf_key name; /* of its socket, and so public */
    struct wf_key pass; /* a secret: a connection must start with it */
    uint16_t host_id;   /* as in struct wf_network_choice */
    uint16_t machine;   /* wf_machine_hint */
    struct wf_endpoints endpoints;
};

struct wf_address {
    struct wf_process process;
    struct wf_key inbox; /* a secret: knowing it is the right to send there */
    uint64_t label;      /* random, and may be shown */
};

enum wf_message_type {
    WF_MESSAGE_JOIN = 1, /* rank to root */
    WF_MESSAGE_ABANDON,  /* rank to root: it failed before the table came */
    WF_MESSAGE_REFUSAL,  /* root to rank: a struct wf_error */
    WF_MESSAGE_NO_INBOX, /* from a closed inbox, to a sender that counts on it */
    WF_MESSAGE_WARNING,  /* root to rank: a struct wf_error to log */
    WF_MESSAGE_TABLE,    /* root to rank: all members */
    WF_MESSAGE_RELEASE,  /* to a root that will not be used */
    WF_MESSAGE_SHARE,    /* one rank's part of a gather */
    WF_MESSAGE_FAILURE,  /* in its place: a struct wf_error */
    WF_MESSAGE_NETWORK,  /* between subscribers */

    /* Each of these three has a struct wf_error that says why. */
    WF_MESSAGE_STOP,      /* the sender will move no more data */
    WF_MESSAGE_DEPARTURE, /* it will do nothing more at all */
    WF_MESSAGE_EVICTION,  /* it has given up on the rank that the error blames */

    /* Between the observers of sessions. */
    WF_MESSAGE_QUESTION,
    WF_MESSAGE_ANSWER,
    WF_MESSAGE_PROBE,

    /* Only in wide communicators. */
    WF_MESSAGE_GUEST,   /* down the lobby's tree: a struct wf_introduction */
    WF_MESSAGE_WELCOME, /* to a guest: the same, of the rank that it is to follow */
    WF_MESSAGE_SEATED,  /* guest to root: it does so */
    WF_MESSAGE_LOST,    /* rank to root: a struct wf_error about a neighbour in that tree */
    WF_MESSAGE_NEWS,    /* notices of other ranks */
    WF_MESSAGE_ASK,     /* these three as in enum wf_sweep_word */
    WF_MESSAGE_PART,
    WF_MESSAGE_RESULT,

    WF_MESSAGE_VISIT,      /* for an observer: its connection is to get this process's reports */
    WF_MESSAGE_INVITATION, /* to the rendezvous of a grow: a struct wf_invitation */
    WF_MESSAGE_TYPES,
};

#define WF_STEP_BYTES 40

/* In `has_fd` over TCP: nothing follows the message, and its receiver gets the connection. */
#define WF_FD_IS_THE_SOCKET 2

struct wf_frame {
    uint32_t type;
    uint32_t bytes; /* of the body, which follows */
    int32_t rank;   /* the sender's */
    uint16_t has_fd;
    uint16_t topic;           /* with `round`: which gather */
    uint64_t round;           /* in a notice: as `gathers` in struct wf_notice */
    char step[WF_STEP_BYTES]; /* of that gather */
    struct wf_key to;
    struct wf_address from;
};

/* Allocated in one piece, with the frame and the body back to back as on the wire. */
struct wf_message {
    struct wf_message *next;
    int fd;      /* owned; -1 if there is none, or if it could not be received */
    size_t sent; /* bytes, while it waits in a queue */
    struct wf_frame frame;
    unsigned char body[];
};

/* Copies the frame and, unless it is NULL, the body. NULL if out of memory. */
struct wf_message *wf_message_create(const struct wf_frame *frame, const void *body);
void wf_message_destroy(struct wf_message *message);

/* Reads a body that is a struct wf_error. False if it is not one. */
bool wf_message_error(const struct wf_message *message, struct wf_error *out);

/* For at most 256 bytes. */
enum wf_cause wf_random_fill(void *out, size_t bytes, struct wf_error *err);

/* Takes the same time whatever the keys. */
bool wf_key_equal(const struct wf_key *a, const struct wf_key *b);

/* The abstract socket with that name. Returns the length of *out. */
socklen_t wf_socket_name(const struct wf_key *name, struct sockaddr_un *out);

/* Each gives a socket that never blocks, or -1 with errno set: EAGAIN if nobody is calling. */
int wf_socket_listen(const struct wf_key *name);
int wf_socket_accept(int listener);

/* Whether the other end of a connected socket runs as this user. */
bool wf_socket_is_ours(int socket);

/* One send or receive that never blocks, raises no SIGPIPE, and carries a descriptor unless that is
 * -1. Each returns as its system call does. */
ssize_t wf_socket_send(int socket, const void *data, size_t bytes, int fd);
ssize_t wf_socket_receive(int socket, void *data, size_t bytes, int *fd);

/* For a small message on a new socket, which has room for it. */
void wf_socket_send_message(int socket, const struct wf_frame *frame, const void *body);

/* Runs a function where no descriptor is in use, and waits for it. */
void wf_run_with_own_descriptors(void (*run)(void *), void *argument);

/* Sends one small message to a process of this host, over a socket of its own, even if this process
 * has no descriptor left. It is for last words: it never blocks, and nothing tells whether they
 * arrived. False if there is no such process here. */
bool wf_send_last_words(const struct wf_process *process, const struct wf_frame *frame,
                        const void *body);
