/* diag/waits.h: following a rank's long waits.
 *
 * There are no heartbeats. A rank questions only the peers that it has been waiting for, so a job
 * that runs well sends nothing. Everything here needs the control lock. */
#pragma once
#include "control/gather.h"
#include "diag/report.h"
#include "proto/status.h"

struct wf_monitor;

/* How telling a peer's state is, least first. */
enum wf_standing {
    WF_STANDING_UNKNOWN,
    WF_STANDING_RELAYING, /* it is in the same gather, which goes along a tree */
    WF_STANDING_WAITING,  /* for another rank */
    WF_STANDING_BUSY,
    WF_STANDING_IN_DRIVER,
    WF_STANDING_SILENT,
};

/* The body of WF_MESSAGE_QUESTION: what the sender is waiting in. */
struct wf_question {
    uint64_t in_gather; /* 1, or 2 for one of recovery */
    uint64_t number;    /* of a collective, or 0 */
};

/* The body of WF_MESSAGE_ANSWER. The text goes on from the rank's name: "is alive, but ...". */
struct wf_answer {
    uint32_t standing;
    char text[600];
    uint16_t cause_at; /* where the text goes on to the end of a chain of waits, or 0 */
    uint16_t links;    /* of that chain */
};

/* More kinds of errand. Instead of a number they hold what a program's kernel waits in, or a call's
 * name. */
enum { WF_ERRAND_DEVICE = 0xfc, WF_ERRAND_DEVICE_FOR_ANY, WF_ERRAND_NAMED, WF_ERRAND_FOR_ANY };

/* `call` lasts for ever. A wait `for_any` peer is entered for each, and any one may end it. */
static inline uint64_t wf_named_errand(const char *call, bool for_any)
{
    return wf_errand(for_any ? WF_ERRAND_FOR_ANY : WF_ERRAND_NAMED, (uintptr_t)call);
}

/* This rank's wait for one peer. */
struct wf_wait {
    uint64_t since_ns; /* 0: there is none */
    uint64_t seen_ns;
    uint64_t errand;               /* as wf_errand gives it, unless it is in a gather */
    struct wf_gathering gathering; /* with no step unless it is */
    uint64_t asked_ns;             /* the latest question */
    uint64_t unanswered_ns;        /* the oldest that is open, or 0 */
    bool silence_logged;
    struct wf_answer *answer; /* the latest, or NULL */
};

static inline bool wf_wait_is_for_any(const struct wf_wait *wait)
{
    return (wait->errand & 0xff) == WF_ERRAND_FOR_ANY ||
           (wait->errand & 0xff) == WF_ERRAND_DEVICE_FOR_ANY;
}

/* Starts as zeros. */
struct wf_waits {
    struct wf_wait *peers; /* NULL until the members are known */
    uint64_t scanned_ns;
    int next_asked;
    uint64_t warned_age_ns; /* of the oldest wait, at its latest warning */
    uint64_t probed_ns;
    bool cycle_logged;
    uint64_t activity, active_ns; /* a sum of counters, and when it last changed */
    uint64_t driver_calls, driver_ns, driver_warned_age_ns; /* the same for the witness */
};

void wf_waits_destroy(struct wf_monitor *monitor);

/* For each turn of the control thread. */
void wf_waits_tick(struct wf_monitor *monitor, uint64_t now_ns);

/* Reads the status page now, and not only at the next scan. */
void wf_waits_refresh(struct wf_monitor *monitor);

void wf_waits_hear(struct wf_monitor *monitor, const struct wf_message *answer);

/* NULL if there is none. A rank that has failed keeps the waits that it had then. */
const struct wf_wait *wf_waits_find(const struct wf_monitor *monitor, int peer);

/* The same, but only if the latest scan saw it go on, and its peer is not gone. */
const struct wf_wait *wf_waits_find_current(const struct wf_monitor *monitor, int peer);

/* The peer of the oldest current wait, or -1. */
int wf_waits_oldest(const struct wf_monitor *monitor);

/* What its peer last said, or that it says nothing. */
struct wf_answer wf_wait_state(const struct wf_wait *wait);

/* For how long a question has been open, or 0. */
uint64_t wf_wait_silence_ns(const struct wf_wait *wait);

struct wf_report_wait wf_wait_describe(const struct wf_monitor *monitor,
                                       const struct wf_wait *wait);

struct wf_wait_text {
    char text[WF_WORD_BYTES + WF_NAME_BYTES + 40];
};

/* "in AllReduce #812", or "while sharing memory"; with the communicator's name if it has one. */
struct wf_wait_text wf_wait_text(const struct wf_monitor *monitor, const struct wf_wait *wait);

/* The driver call that the rank is inside, or NULL. */
const char *wf_waits_driver_call(const struct wf_monitor *monitor, uint64_t *age_ns);
