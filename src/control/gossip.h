/* control/gossip.h: spreading news to all ranks, past those that are dead or frozen. It does no
 * I/O.
 *
 * A rank tells what it learns to the ranks 1, 2, 4, ... places after it. So news takes at most
 * log2(n) hops, and has about as many separate ways to each rank. When the next rank is gone, the
 * first after it that is not gets all news so far, which keeps the ring whole whoever goes. */
#pragma once
#include "base/portable.h"

struct wf_gossip;

/* The items of news are the driver's own. It numbers them as it learns them, each once. */
struct wf_gossip_driver {
    bool (*is_gone)(const struct wf_gossip *gossip, int rank);
    void (*tell)(struct wf_gossip *gossip, int to, size_t first, size_t end);
};

struct wf_gossip {
    const struct wf_gossip_driver *driver;
    int rank, ranks;
    size_t known; /* the driver counts it up */
    size_t told;
    uint64_t told_ns;
    int successor; /* this rank, if all others are gone */
};

struct wf_gossip wf_gossip_make(const struct wf_gossip_driver *driver, int rank, int ranks);

/* Whether one of the two tells the other in any case. That includes the edges of a sweep's tree. */
bool wf_gossip_are_neighbours(int rank, int peer, int ranks);

/* Passes on what is new. A flood of news, as at the end of a job, goes in batches: then it gives
 * the time until it is to be called again, and otherwise 0. */
uint64_t wf_gossip_pace(struct wf_gossip *gossip, uint64_t now_ns);

/* Passes it on now. */
void wf_gossip_flush(struct wf_gossip *gossip);
