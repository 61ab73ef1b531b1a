/* unit/status.c: how a long wait learns of failures and departures. */
#include "proto/status.h"

#include "cases.h"
#include "team.h"

#define PEERS 500

static struct wf_status *status;

/* A wait that looks at the page after every poll. */
struct wait {
    struct wf_vigil vigil;
    uint64_t now_ns;
};

static void start_status(void)
{
    status = calloc(1, wf_status_bytes(PEERS));
}

/* What follows a poll that found nothing. False if the wait gives up. */
static bool goes_on(struct wait *wait, int peer)
{
    return wf_vigil_look(&wait->vigil, status, wait->now_ns += 1000) &&
           wf_vigil_await(&wait->vigil, status, peer, wf_errand(3, 812));
}

/* The peer may have done its part between the poll and the look. */
CASE(a_wait_polls_once_more_after_it_hears_of_a_departure_and_then_gives_up)
{
    start_status();
    for (int peer = 0; peer < 3; peer++) {
        struct wait wait = { 0 };
        for (int look = 0; look < 2 * peer; look++)
            EXPECT(goes_on(&wait, peer), "peer %d is still there", peer);
        wf_status_depart(status, peer);
        EXPECT(goes_on(&wait, peer), "peer %d may have done its part", peer);
        EXPECT(!goes_on(&wait, peer), "peer %d is gone", peer);
    }
}

CASE(a_failure_stops_a_wait_at_its_next_look)
{
    start_status();
    struct wait wait = { 0 };
    EXPECT(goes_on(&wait, 1), "nothing has failed");
    wf_store_relaxed(&status->failed, 1);
    EXPECT(!goes_on(&wait, 1), "the work must stop");
}

CASE(a_long_wait_says_whom_it_is_for_and_for_how_long)
{
    start_status();
    struct wait wait = { 0 };
    for (uint64_t look = 0; look < 3; look++) {
        goes_on(&wait, 1);
        EXPECT(wf_status_peer(status, 1)->awaited_ns == look * 1000 + 1 &&
                   wf_status_peer(status, 1)->awaited_in == wf_errand(3, 812) &&
                   wf_status_peer(status, 1)->waits == 1 && !wf_status_peer(status, 0)->awaited_ns,
               "look %d", (int)look);
    }
}

static uint64_t parts_done[PEERS];

static bool does_its_part(int peer)
{
    return peer % 4 != 3;
}

/* Rank 0 plays each peer and then the control thread, just when the waits have got to that peer. */
static void leave_or_wait(const struct wf_mesh *mesh, uint64_t unused)
{
    (void)unused;
    for (int peer = 0; peer < PEERS; peer++) {
        if (mesh->rank == 0) {
            AWAIT(wf_load_relaxed(&wf_status_peer(status, peer)->awaited_ns));
            wf_store_relaxed(&parts_done[peer], does_its_part(peer));
            wf_status_depart(status, peer);
            continue;
        }
        struct wait wait = { 0 };
        bool done;
        while (!(done = wf_load_relaxed(&parts_done[peer]))) {
            sched_yield(); /* Here, so that departures fall between the poll and the look. */
            if (!goes_on(&wait, peer))
                break;
        }
        EXPECT(done == does_its_part(peer), "peer %d", peer);
    }
}

CASE(a_peer_that_did_its_part_and_left_is_no_error_and_one_that_did_not_is)
{
    start_status();
    team_run(leave_or_wait, 0);
}

static void raise_or_watch(const struct wf_mesh *mesh, uint64_t call)
{
    if (mesh->rank == TEAM_RANKS - 1) {
        wf_status_raise(status,
                        &(struct wf_fault){ .kind = WF_FAULT_MISMATCH, .peer = 2, .call = call });
        return;
    }
    AWAIT(wf_load_acquire(&status->raised));
    EXPECT(status->fault.kind == WF_FAULT_MISMATCH && status->fault.peer == 2 &&
               status->fault.call == call,
           "a torn fault");
}

CASE(a_raised_fault_is_seen_whole)
{
    start_status();
    team_run(raise_or_watch, 812);
}
