/* network.h: a simulated network with one rank on each host, as a queue of events.
 *
 * A message has a size but no bytes. A host does one thing at a time: it sends, receives, dials or
 * accepts. Messages between two hosts keep their order. The switches add only a fixed delay. */
#pragma once
#include "base/array.h"

struct costs {
    uint64_t latency_ns;    /* one way */
    uint64_t message_ns;    /* at each end */
    uint64_t connection_ns; /* the same */
    double bytes_a_ns;
};

struct packet {
    int from, to;
    int kind;
    int32_t words[4];
    uint64_t bytes;
    /* The network's own. */
    uint64_t at_ns, serial;
    int round;
};

struct link {
    int to;
    uint64_t ready_ns;
};

struct host {
    uint64_t now_ns;
    int round; /* the longest chain of messages that has led to it */
    uint64_t sent_bytes;
    WF_ARRAY(struct link) links;
};

struct network {
    struct costs costs;
    int count;
    struct host *hosts;
    uint64_t serial, messages;
    WF_ARRAY(struct packet) queue; /* a heap */
};

/* Any of these ends the program if memory runs out. */
struct network network_create(int hosts, struct costs costs);
void network_destroy(struct network *network);
void *allocate(size_t count, size_t bytes);

/* Dials, unless it has done so. Gives the time at which the connection is ready. */
uint64_t network_connect(struct network *network, int from, int to);
void network_send(struct network *network, struct packet packet);

/* False once nothing is on its way. The receiver's clock has moved on. */
bool network_receive(struct network *network, struct packet *out);

struct totals {
    uint64_t ns;
    int rounds;
    uint64_t messages, bytes, most_bytes; /* the last: that one host sent */
    size_t most_links;
};

/* Since the last call. All hosts then go on from the same moment, with the connections they have.
 */
struct totals network_take_totals(struct network *network);
