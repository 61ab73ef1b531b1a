/* shmem/conduits.h: rings of requests and replies between this PE and each on another host.
 *
 * Requests are served in the order in which they were added. Each books the room for its reply
 * before it is sent, so serving never waits, and PEs that flood each other cannot deadlock.
 *
 * Nothing here waits. One thread at a time calls the first group. */
#pragma once
#include "shmem/pe.h"
#include "shmem/request.h"

/* Collective. The monitor watches the paths of *net, which lasts until wf_conduits_destroy. */
enum wf_cause wf_conduits_create(struct wf_net **net, struct wf_error *err);

/* Also if they were not, or not fully, created. */
void wf_conduits_destroy(void);

/* An array in this PE's own memory: a request's payload, or the place for its reply. With a width
 * in the request, its elements lie `stride` elements apart. */
struct wf_local {
    void *at;
    ptrdiff_t stride;
};

/* False if there is no room. Otherwise *ticket is for a struct wf_debt. */
bool wf_conduit_add(const char *call, int pe, const struct wf_request *request,
                    struct wf_local local, uint64_t *ticket);

/* Has `pe` say when it has served the writes so far. */
void wf_conduit_ask(int pe);

/* How much has been added since the latest of the next two. */
uint64_t wf_conduits_unsent_bytes(void);

/* Each returns whether it has done anything. The second also serves requests, and takes replies. */
bool wf_conduits_send(void);
bool wf_conduits_advance(void);

/* Whether something is held back until the network has caught up. */
bool wf_conduits_are_behind(void);

/* The rest is thread-safe. */

/* The most that a payload or a reply may have: a multiple of every element's size. */
uint32_t wf_conduits_chunk_bytes(void);

/* Says that all is complete that `pe` was asked about, or has yet to reply to. */
struct wf_debt {
    uint64_t served, ticket;
};
struct wf_debt wf_conduit_debt(int pe);
bool wf_conduit_has_paid(int pe, struct wf_debt debt);

/* Grows whenever there is more room. */
uint64_t wf_conduit_progress(int pe);
