/* network.c: the heap of messages, and the hosts' clocks. */
#include "network.h"

#include <stdio.h>

#define HANDSHAKE_TRIPS 6 /* three of TCP's, then the name, the secret and its confirmation */
#define ACCEPT (-1)       /* a kind of packet */

static void require_memory(bool have)
{
    if (have)
        return;
    fprintf(stderr, "out of memory\n");
    exit(1);
}

void *allocate(size_t count, size_t bytes)
{
    void *memory = calloc(count, bytes);
    require_memory(memory != NULL);
    return memory;
}

struct network network_create(int hosts, struct costs costs)
{
    return (struct network){ costs, hosts, .hosts = allocate((size_t)hosts, sizeof(struct host)) };
}

void network_destroy(struct network *network)
{
    for (int i = 0; i < network->count; i++)
        free(network->hosts[i].links.items);
    free(network->hosts);
    free(network->queue.items);
}

static bool is_before(const struct packet *a, const struct packet *b)
{
    return a->at_ns != b->at_ns ? a->at_ns < b->at_ns : a->serial < b->serial;
}

static void push(struct network *network, struct packet packet)
{
    require_memory(WF_ARRAY_RESERVE(network->queue, 1));
    struct packet *heap = network->queue.items;
    size_t at = network->queue.count++;
    packet.serial = network->serial++;
    for (; at > 0 && is_before(&packet, &heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = packet;
}

static struct packet pop(struct network *network)
{
    struct packet *heap = network->queue.items;
    size_t count = --network->queue.count, at = 0;
    struct packet first = heap[0], last = heap[count];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_before(&heap[child + 1], &heap[child]);
        if (!is_before(&heap[child], &last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return first;
}

uint64_t network_connect(struct network *network, int from, int to)
{
    const struct costs *costs = &network->costs;
    struct host *host = &network->hosts[from];
    for (size_t i = 0; i < host->links.count; i++)
        if (host->links.items[i].to == to)
            return host->links.items[i].ready_ns;
    host->now_ns += costs->connection_ns;
    uint64_t ready_ns = host->now_ns + HANDSHAKE_TRIPS * costs->latency_ns;
    require_memory(WF_ARRAY_RESERVE(host->links, 1));
    host->links.items[host->links.count++] = (struct link){ to, ready_ns };
    push(network, (struct packet){ from, to, ACCEPT, .at_ns = ready_ns });
    return ready_ns;
}

void network_send(struct network *network, struct packet packet)
{
    const struct costs *costs = &network->costs;
    struct host *host = &network->hosts[packet.from];
    uint64_t ready_ns = network_connect(network, packet.from, packet.to);
    host->now_ns += costs->message_ns + (uint64_t)((double)packet.bytes / costs->bytes_a_ns);
    host->sent_bytes += packet.bytes;
    network->messages++;
    packet.at_ns = wf_max(host->now_ns, ready_ns) + costs->latency_ns;
    packet.round = host->round + 1;
    push(network, packet);
}

bool network_receive(struct network *network, struct packet *out)
{
    while (network->queue.count > 0) {
        *out = pop(network);
        struct host *host = &network->hosts[out->to];
        host->now_ns = wf_max(host->now_ns, out->at_ns);
        host->now_ns +=
            out->kind == ACCEPT ? network->costs.connection_ns : network->costs.message_ns;
        if (out->kind == ACCEPT)
            continue;
        host->round = out->round > host->round ? out->round : host->round;
        return true;
    }
    return false;
}

struct totals network_take_totals(struct network *network)
{
    struct totals totals = { .messages = network->messages };
    network->messages = 0;
    for (struct host *host = network->hosts; host < network->hosts + network->count; host++) {
        totals.ns = wf_max(totals.ns, host->now_ns);
        totals.rounds = host->round > totals.rounds ? host->round : totals.rounds;
        totals.bytes += host->sent_bytes;
        totals.most_bytes = wf_max(totals.most_bytes, host->sent_bytes);
        totals.most_links = wf_max(totals.most_links, host->links.count);
        host->now_ns = host->sent_bytes = 0;
        host->round = 0;
        for (size_t i = 0; i < host->links.count; i++)
            host->links.items[i].ready_ns = 0;
    }
    return totals;
}
