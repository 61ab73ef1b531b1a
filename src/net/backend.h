/* net/backend.h: what a kind of network has to supply, and what it gets in return.
 *
 * A back end is a state machine that one thread at a time drives, without the control lock. Its
 * state starts with a struct wf_net. net.h has the contracts of the functions that share a name. */
#pragma once
#include <poll.h>
#include <stdatomic.h>

#include "base/array.h"
#include "control/control.h"
#include "control/subscriber.h"
#include "net/diversion.h"
#include "net/twin.h"

#define WF_TWIN_PATH_ADVICE "check ACS and the IOMMU with `weft doctor`, and look in `dmesg`"
#define WF_RELEASE_ADVICE "check that both run the same release of Weft"

/* For twin.h, which has the contracts. `offer` and `share` may be NULL. */
struct wf_twin_backend {
    enum wf_cause (*offer)(const struct wf_net *net, struct wf_error *err);
    enum wf_distance (*distance)(const struct wf_net *net, const char *gpu);
    enum wf_cause (*attach)(struct wf_net *net, const struct wf_twin *twin, struct wf_error *err);
    void (*detach)(struct wf_net *net);
    enum wf_cause (*share)(struct wf_net *net, struct wf_error *err); /* beside the tender */
    void (*lend)(struct wf_net *net, int peer, uint64_t offset, uint64_t from, size_t bytes);
};

struct wf_backend {
    const char *name;

    /* Peers get nowhere unless this rank drives it. A thread then does so while the rank is away.
     */
    bool tended;

    bool offloads;
    bool calls_cuda; /* its library may, on any thread that drives it */

    /* Local. `wanted` says that the user asked for it by name. Gives a state of zeros but for its
     * own part, or with WF_OK leaves *out NULL if the machine has nothing for it. */
    enum wf_cause (*open)(const struct wf_net_request *request, bool wanted, struct wf_net **out,
                          struct wf_error *err);

    /* Collective, once all ranks have opened it, and may be NULL. All ranks must make the same
     * gathers. After an error on any, all go on to the next back end. It may start the tender. */
    enum wf_cause (*start)(struct wf_net *net, struct wf_error *err);

    /* Frees the state, and waits for no peer. */
    void (*close)(struct wf_net *net);

    /* What a broken connection cannot take is dropped: if that matters, a wait will find out. */
    void (*put)(struct wf_net *net, int peer, uint64_t offset, const void *data, size_t bytes);
    void (*lend)(struct wf_net *net, int peer, uint64_t offset, const void *data, size_t bytes);
    bool (*flush)(struct wf_net *net);
    bool (*receive)(struct wf_net *net);
    bool (*is_sending)(struct wf_net *net, int peer);

    /* Whether puts from a peer that has left can be on their way. NULL if none can, because
     * is_sending holds until a wf_net_receive here is sure to find them. */
    bool (*is_arriving)(struct wf_net *net, int peer);

    /* Before a sleep: calls wf_net_watch for what ends it. Returns how long it may last at most,
     * which is 0 if there is work. */
    uint64_t (*prepare_sleep)(struct wf_net *net);

    /* Gets what a peer gave to wf_net_tell, and may take its descriptor. May be NULL. */
    void (*hear)(struct wf_net *net, struct wf_message *message);

    /* These three run on any thread with the control lock, beside the others, so they must not
     * block. Any may be NULL. `greet` sees a message as it arrives, before `hear` does. */
    void (*greet)(struct wf_net *net, const struct wf_message *message);
    void (*hang_up)(struct wf_net *net);
    void (*inspect)(struct wf_net *net, int peer, struct wf_path *path);

    struct wf_twin_backend twin; /* all NULL without GPUDirect */
};

extern const struct wf_backend wf_plugin_backend, wf_fabric_backend;
extern const struct wf_backend wf_tcp_backend;
extern const struct wf_backend wf_verbs_backend;

/* Each of them, the best first, with its name in WEFT_NET. NULL after the last. */
const struct wf_backend *wf_net_candidate(int index, const char **name);

struct wf_net_peer {
    bool remote;
    uint64_t doubted_ns; /* since when nothing has come from it, after it has left */
    struct wf_diversion diversion;

    /* Guarded by the control lock. */
    struct wf_error *why_cut;
    bool cut;
    uint64_t stalled_since_ns, cut_since_ns;
};

struct wf_tender;

/* All but `name`, `label` and `is_rdma` is set between `open` and `start`. */
struct wf_net {
    struct wf_subscriber subscriber;
    const struct wf_backend *backend;
    char name[64];     /* `open` may put something more telling here than the back end's */
    const char *label; /* as in NCCL's log; `open` may set it */
    bool is_rdma;      /* likewise */
    struct wf_net_request request;
    struct wf_net_peer *peers;
    struct wf_tender *tender; /* or NULL */

    int wake_fd;
    WF_ARRAY(struct pollfd) polls;
    struct wf_message *mail, **mail_end; /* guarded by the control lock */
    atomic_bool has_mail;
    bool unseen; /* wf_net_may_deliver has landed something since the caller's last poll */
};

/* Sends a small message to the peer's `hear`, over the control connections and in order. */
enum wf_cause wf_net_tell(struct wf_net *net, int peer, const void *body, size_t bytes,
                          struct wf_error *err);

/* Says that no more puts pass between this rank and `peer`. That fails the communicator unless the
 * peer turns out to have left, with the first `why` that was given. It may be NULL, and goes on
 * from "the connection between A and B has failed: ". */
void wf_net_cut(struct wf_net *net, int peer, const struct wf_error *why);

/* Takes the control lock. */
bool wf_net_has_left(const struct wf_net *net, int peer);

/* How long a peer may give no answer, and how long a test write may take. */
uint64_t wf_net_patience_ns(const struct wf_net *net);
uint64_t wf_net_test_patience_ns(const struct wf_net *net);

static inline struct wf_rank_name wf_net_rank_name(const struct wf_net *net, int rank)
{
    return wf_member_name(wf_session_member(net->request.session, rank), rank);
}

/* Says that some puts of `peer` have landed. */
static inline void wf_net_note_arrival(struct wf_net *net, int peer)
{
    net->peers[peer].doubted_ns = 0;
}

/* Whether a put from another rank lies within bounds. */
static inline bool wf_net_admits(const struct wf_net *net, uint64_t offset, uint64_t bytes)
{
    return offset >= net->request.first_offset && offset <= net->request.segment_bytes &&
           bytes <= net->request.segment_bytes - offset;
}

/* Lands a whole put that was admitted, as net.h promises. */
void wf_net_land(struct wf_net *net, uint64_t offset, const void *data, size_t bytes);

/* Registers a twin as the DMA-BUF `dma_buf`, or by its addresses if that is -1. A failure leaves
 * nothing. */
typedef enum wf_cause wf_twin_enroller(void *context, int dma_buf, struct wf_error *err);

/* Tries both ways, the first only if *dma_buf is not -1. It is -1 after the second. */
enum wf_cause wf_twin_register(const struct wf_net *net, const char *adapter, int *dma_buf,
                               wf_twin_enroller *enroll, void *context, struct wf_error *err);

/* For prepare_sleep. */
void wf_net_watch(struct wf_net *net, int fd, short events);
