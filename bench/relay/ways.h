/* ways.h: two ways for a pair of ranks to put words: the network layer alone, and the relay. */
#pragma once
#include "base/clock.h"
#include "net/net.h"

#define MOST_PUTS ((uint64_t)1 << 20) /* in a trial; each has a word of its own on the target */

struct pair {
    int rank;
    struct wf_settings settings;
    struct wf_session *session;
};

/* Both ranks call each function. Put number i carries word_of(key, i) to place i. All of them end
 * the process on an error. */
struct way {
    const char *name;
    const char *(*open)(struct pair *pair); /* gives the name of the network */
    void (*close)(void);
    void (*set_active)(bool active); /* An idle way leaves the cores to the other. May be NULL. */

    /* Each rank puts `count` words, in turns. */
    void (*bounce)(uint64_t key, uint64_t count);

    /* Rank 0 puts `count` words, and hears that all have landed. */
    void (*stream)(uint64_t key, uint64_t count);

    const uint64_t *(*places)(void);
};

extern const struct way bare_way, relayed_way;

/* Never 0, and different for each key. */
static inline uint64_t word_of(uint64_t key, uint64_t number)
{
    return (key * MOST_PUTS + number + 1) * 0x9e3779b97f4a7c15U;
}

/* Ends the process with *err unless `cause` is WF_OK. */
void must(enum wf_cause cause, const struct wf_error *err);

/* Zeroed and resident. */
char *allocate_segment(uint64_t bytes);
