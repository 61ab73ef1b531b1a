/* net/plugin_state.h: the inside of the back end for plugins, which is a carrier for a porter.
 *
 * A plugin's connections go one way, so two ranks that talk have two: a pair. The first to need it
 * listens and tells the other, which does the same, and each connects to the other's listener. A
 * link is the pair for parcels. Pieces of the twin have a pair of their own, a chute, because
 * receives match in order and the link's are posted before anything is known about their messages.
 *
 * A plugin cannot take a receive back, and may treat closing with one open as an abort of all that
 * shares its endpoint. So a link ends with farewells, one for each receive that the other end keeps
 * posted, and a rank that gets one answers in kind. A link whose peer does not is left open, with
 * its buffers, until the process has no communicator on a plugin. So is a chute with a request
 * open, and the twin stays with it. */
#pragma once
#include "net/plugin_calls.h"
#include "net/porter.h"

#define WF_LINK_DEPTH 8 /* requests on a connection: what even the oldest plugins allow */
#define WF_FAREWELL_BYTES 8

struct wf_plugin_region {
    void *handle; /* which a plugin may leave NULL */
    bool exists;
};

/* What one rank tells another of its listener. */
struct wf_plugin_invitation {
    char handle[WF_PLUGIN_HANDLE_BYTES];
    uint64_t is_chute;
};

struct wf_plugin_pair {
    int peer;
    bool failed; /* the plugin is asked for nothing more but to close */
    void *listener, *receiver, *sender;
    char handle[WF_PLUGIN_HANDLE_BYTES]; /* the peer's; the plugin may keep its progress in it */
    bool has_handle;
};

struct wf_plugin_request {
    void *handle;
    struct wf_load *load; /* NULL for a farewell */
};

/* Open from the count that is done to the count that is posted. */
struct wf_plugin_ring {
    struct wf_plugin_request requests[WF_LINK_DEPTH];
    uint64_t posted, done;
};

struct wf_plugin_chute {
    struct wf_plugin_pair pair;
    struct wf_plugin_region sender_region, receiver_region; /* each has the whole twin */
    struct wf_plugin_ring sends, intakes;
    uint64_t received; /* of the intakes; a request is then that of a flush, or NULL */
};

struct wf_plugin_link {
    struct wf_plugin_pair pair;
    struct wf_plugin_chute *chute; /* NULL until it is used */
    bool parting;                  /* it takes no more loads */

    char *pages; /* the inboxes, and then the bytes of a farewell */
    void *receives[WF_LINK_DEPTH];
    uint64_t receives_posted, receives_done;
    int farewells_heard;

    struct wf_plugin_ring sends;
    int farewells_said;

    struct wf_plugin_region inbox_region;
    struct wf_plugin_region regions[WF_MAX_SLABS + 1]; /* the last is that of the farewell */
};

struct wf_plugin_net {
    struct wf_porter porter;
    struct wf_plugin plugin;
    struct wf_plugin_link **links; /* NULL until a peer is used */
    WF_ARRAY(struct wf_plugin_link *) used;

    /* To this rank itself, for the twin's test. It stays, so that a plugin with a cache of
     * registrations needs no driver call for the others, which are made while kernels wait. */
    struct wf_plugin_chute *loop;
    int dma_buf; /* of the twin, or -1 */

    struct wf_slabs kept_slabs; /* the porter's, once it is closed */
    struct wf_plugin_net *next_closed;
};

/* plugin_pair.c */

/* Fails its peer too, and gives false. */
bool wf_plugin_pair_fail(struct wf_plugin_net *net, struct wf_plugin_pair *pair,
                         const struct wf_error *why);

/* Does so unless `result`, which `call` just returned, is success. */
bool wf_plugin_pair_check(struct wf_plugin_net *net, struct wf_plugin_pair *pair, const char *call,
                          int result);

/* Listens, and tells the peer. */
void wf_plugin_pair_open(struct wf_plugin_net *net, struct wf_plugin_pair *pair, int peer,
                         bool is_chute);
void wf_plugin_pair_hear(struct wf_plugin_pair *pair,
                         const struct wf_plugin_invitation *invitation);

/* True if a connection has just been made. */
bool wf_plugin_pair_connect(struct wf_plugin_net *net, struct wf_plugin_pair *pair);

/* If it is, the request is over, and *bytes is its size. */
bool wf_plugin_pair_is_done(struct wf_plugin_net *net, struct wf_plugin_pair *pair, void *request,
                            int *bytes);

/* False if it cannot start now. */
bool wf_plugin_pair_send(struct wf_plugin_net *net, struct wf_plugin_pair *pair,
                         struct wf_plugin_ring *sends, void *data, size_t bytes, void *region,
                         struct wf_load *load);

/* Hands the loads that are sent back to the porter. True if any send has ended. */
bool wf_plugin_pair_end_sends(struct wf_plugin_net *net, struct wf_plugin_pair *pair,
                              struct wf_plugin_ring *sends);

void wf_plugin_deregister(const struct wf_plugin_net *net, void *connection,
                          struct wf_plugin_region *region);
void wf_plugin_pair_close(const struct wf_plugin_net *net, const struct wf_plugin_pair *pair);

/* plugin_chute.c. The functions are as those of a link. */

/* Makes *chute if it is NULL. */
struct wf_plugin_chute *wf_plugin_chute(struct wf_plugin_net *net, struct wf_plugin_chute **chute,
                                        int peer);
bool wf_plugin_chute_advance(struct wf_plugin_net *net, struct wf_plugin_chute *chute);
bool wf_plugin_chute_post(struct wf_plugin_net *net, struct wf_plugin_chute *chute,
                          struct wf_load *load);

/* Destroys *chute and sets it to NULL, unless it has a request open and this is not `forced`. True
 * if it is NULL then. */
bool wf_plugin_chute_end(struct wf_plugin_net *net, struct wf_plugin_chute **chute, bool forced);

/* As the DMA-BUF `dma_buf`, or by its addresses if that is -1. */
enum wf_cause wf_plugin_register_twin(const struct wf_plugin_net *net, void *connection,
                                      int dma_buf, struct wf_plugin_region *out,
                                      struct wf_error *err);

/* plugin_twin.c */

enum wf_cause wf_plugin_offer_twin(const struct wf_net *common, struct wf_error *err);
enum wf_distance wf_plugin_distance(const struct wf_net *common, const char *gpu);
enum wf_cause wf_plugin_attach_twin(struct wf_net *common, const struct wf_twin *twin,
                                    struct wf_error *err);
void wf_plugin_detach_twin(struct wf_net *common);

/* Ends all chutes as wf_plugin_chute_end does, and lets go of the twin if none is left. */
bool wf_plugin_end_twin(struct wf_plugin_net *net, bool forced);

/* plugin_link.c */

/* Starts to connect on first use. NULL after failing the peer for want of memory. */
struct wf_plugin_link *wf_plugin_link(struct wf_plugin_net *net, int peer);

/* Does what can be done now, and returns whether that was anything. */
bool wf_plugin_link_advance(struct wf_plugin_net *net, struct wf_plugin_link *link);

/* False if it cannot take the parcel now. */
bool wf_plugin_link_post(struct wf_plugin_net *net, struct wf_plugin_link *link,
                         struct wf_load *load);

/* Whether it can be closed with no request open, or never will. */
bool wf_plugin_link_has_parted(const struct wf_plugin_link *link);

/* A chute counts as one, so those that can be ended must be first. */
bool wf_plugin_link_has_requests(const struct wf_plugin_link *link);

void wf_plugin_link_destroy(struct wf_plugin_net *net, struct wf_plugin_link *link);
