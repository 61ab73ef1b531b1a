/* control/gossip.c: whom to tell, and when. */
#include "control/gossip.h"

#include <stdlib.h>

#include "base/clock.h"

#define URGENT_ITEMS 4
#define BATCH_NS (10 * WF_MS)

struct wf_gossip wf_gossip_make(const struct wf_gossip_driver *driver, int rank, int ranks)
{
    return (struct wf_gossip){ driver, rank, ranks, .successor = (rank + 1) % ranks };
}

static bool is_power_of_two(int number)
{
    return number > 0 && (number & (number - 1)) == 0;
}

bool wf_gossip_are_neighbours(int rank, int peer, int ranks)
{
    int distance = abs(rank - peer);
    return distance > 0 && (is_power_of_two(distance) || is_power_of_two(ranks - distance));
}

void wf_gossip_flush(struct wf_gossip *gossip)
{
    const struct wf_gossip_driver *driver = gossip->driver;
    int before = gossip->successor;
    if (gossip->told == gossip->known)
        return;
    while (gossip->successor != gossip->rank && driver->is_gone(gossip, gossip->successor))
        gossip->successor = (gossip->successor + 1) % gossip->ranks;
    if (gossip->successor != gossip->rank)
        driver->tell(gossip, gossip->successor, gossip->successor == before ? gossip->told : 0,
                     gossip->known);
    for (int64_t distance = 2; distance < gossip->ranks; distance *= 2) {
        int to = (int)((gossip->rank + distance) % gossip->ranks);
        if (to != gossip->successor && !driver->is_gone(gossip, to))
            driver->tell(gossip, to, gossip->told, gossip->known);
    }
    gossip->told = gossip->known;
}

uint64_t wf_gossip_pace(struct wf_gossip *gossip, uint64_t now_ns)
{
    if (gossip->told == gossip->known)
        return 0;
    if (gossip->known > URGENT_ITEMS && now_ns < gossip->told_ns + BATCH_NS)
        return gossip->told_ns + BATCH_NS - now_ns;
    gossip->told_ns = now_ns;
    wf_gossip_flush(gossip);
    return 0;
}
