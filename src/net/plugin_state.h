/* net/plugin_state.h: the inside of the back end for plugins, which is a carrier for a porter.
 *
 * A plugin's connections go one way, so two ranks that talk have two: a link. The first to need it
 * listens and tells the other, which does the same, and each connects to the other's listener.
 *
 * A plugin cannot take a receive back, and may treat closing with one open as an abort of all that
 * shares its endpoint. So a link ends with farewells, one for each receive that the other end keeps
 * posted, and a rank that gets one answers in kind. A link whose peer does not is left open, with
 * its buffers, until the process has no communicator on a plugin. */
#pragma once
#include "net/plugin_calls.h"
#include "net/porter.h"

#define WF_LINK_DEPTH 8 /* requests on a connection: what even the oldest plugins allow */
#define WF_FAREWELL_BYTES 8

struct wf_plugin_region {
    void *handle; /* which a plugin may leave NULL */
    bool exists;
};

struct wf_plugin_link {
    int peer;
    bool failed;  /* the plugin is asked for nothing more but to close */
    bool parting; /* it takes no more parcels */

    void *listener, *receiver, *sender;
    char handle[WF_PLUGIN_HANDLE_BYTES]; /* the peer's; the plugin may keep its progress in it */
    bool has_handle;

    /* Each ring is open from the count that is done to the count that is posted. */
    char *pages; /* the inboxes, and then the bytes of a farewell */
    void *receives[WF_LINK_DEPTH];
    uint64_t receives_posted, receives_done;
    int farewells_heard;

    struct wf_plugin_send {
        void *request;
        struct wf_load *load; /* NULL for a farewell */
    } sends[WF_LINK_DEPTH];
    uint64_t sends_posted, sends_done;
    int farewells_said;

    struct wf_plugin_region inbox_region;
    struct wf_plugin_region regions[WF_MAX_SLABS + 1]; /* the last is that of the farewell */
};

struct wf_plugin_net {
    struct wf_porter porter;
    struct wf_plugin plugin;
    struct wf_plugin_link **links; /* NULL until a peer is used */
    WF_ARRAY(struct wf_plugin_link *) used;

    struct wf_slabs kept_slabs; /* the porter's, once it is closed */
    struct wf_plugin_net *next_closed;
};

/* Starts to connect on first use. NULL after failing the peer for want of memory. */
struct wf_plugin_link *wf_plugin_link(struct wf_plugin_net *net, int peer);

/* Does what can be done now, and returns whether that was anything. */
bool wf_plugin_link_advance(struct wf_plugin_net *net, struct wf_plugin_link *link);

/* False if it cannot take the parcel now. */
bool wf_plugin_link_post(struct wf_plugin_net *net, struct wf_plugin_link *link,
                         struct wf_load *load);

/* Whether it can be closed with no request open, or never will. */
bool wf_plugin_link_has_parted(const struct wf_plugin_link *link);

bool wf_plugin_link_has_requests(const struct wf_plugin_link *link);

void wf_plugin_link_destroy(struct wf_plugin_net *net, struct wf_plugin_link *link);
