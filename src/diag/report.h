/* diag/report.h: what one rank of one communicator says about itself.
 *
 * `weft status`, the RAS port and dumps are all made from these. Texts end in a NUL, and may hold
 * any other byte. */
#pragma once
#include "base/array.h"
#include "control/member.h"
#include "proto/header.h"

#define WF_NAME_BYTES 64
#define WF_WORD_BYTES 48
#define WF_RECENT_CALLS 32
#define WF_CALL_KINDS 16 /* at least as many as enum wf_kind has */
#define WF_UNKNOWN (-1)

enum wf_rank_state {
    WF_RANK_JOINING,    /* the other ranks are not known yet */
    WF_RANK_CONNECTING, /* they are, and set-up goes on */
    WF_RANK_READY,
    WF_RANK_FINALIZED,
    WF_RANK_REVOKED,
    WF_RANK_FAILED,
    WF_RANK_CLOSED, /* aborted or destroyed, but some thread is still inside a call */
};

/* A send's or receive's peer is its signature's root, and its count is in bytes. */
struct wf_report_call {
    struct wf_signature signature;
    uint64_t number; /* of a collective, from 1; 0 for a transfer, and once there are graphs */
    bool captured;   /* it went into a graph */
};

struct wf_report_wait {
    uint64_t age_ns;          /* 0: there is no wait */
    char call[WF_WORD_BYTES]; /* "AllReduce", "Recv", or a step such as "sharing memory" */
    uint64_t number;          /* of a collective, from 1; otherwise 0 */
    bool for_any;             /* it needs no peer in particular: any of them may end it */
};

/* A rank of another host may be out of a survey's reach, so its peers say whether it answers them.
 */
enum wf_remoteness { WF_ON_THIS_HOST, WF_REMOTE_ANSWERING, WF_REMOTE_SILENT };

struct wf_report_peer {
    int rank, pid;
    char host[WF_HOST_BYTES];
    enum wf_peer_state state;
    int order;           /* 1 for the first peer that stopped or went, and so on; 0 if present */
    struct wf_error why; /* for the first few to leave; `why.rank` is at fault */
    struct wf_report_wait wait; /* this rank's, for the peer */
    uint64_t waits;             /* how often this rank has had to wait for it */
    enum wf_remoteness remote;
};

struct wf_report {
    uint64_t comm; /* the same on all ranks of a communicator, and no secret */
    char name[WF_NAME_BYTES];
    int rank, ranks, pid;
    char host[WF_HOST_BYTES];
    int device; /* the CUDA ordinal, or WF_UNKNOWN on the CPU and until the device is chosen */
    int driver_version; /* of CUDA, or 0 */

    /* Ranks of different communicators with the same host, pid and actor hold each other up: they
     * share a GPU, or on the CPU, the thread that called them last. */
    uint64_t actor;

    enum wf_rank_state state;
    struct wf_error error;           /* cause WF_OK if there is none; `rank` is the rank at fault */
    uint64_t error_ns;               /* how long ago it came */
    char step[WF_WORD_BYTES];        /* of a set-up that is going on, or "" */
    char driver_call[WF_WORD_BYTES]; /* that it is inside, or "" */
    uint64_t driver_call_ns;

    /* Collectives. The host does not see graphs being launched, so with `graphs` the first is only
     * a lower bound. The second is WF_UNKNOWN if the GPU could not be asked. */
    int64_t launched, completed;
    bool graphs;
    uint64_t idle_ns;               /* since it last issued or ended a call, to within a second */
    uint64_t counts[WF_CALL_KINDS]; /* of the calls issued, by enum wf_kind */
    struct wf_report_call recent[WF_RECENT_CALLS]; /* oldest first */
    int recent_count;

    /* In rank order. Only those that it waits for, that have left or that it waits for most often,
     * and the next few ranks, so that a rank that does not answer still has a name. */
    WF_ARRAY(struct wf_report_peer) peers;
};

/* Starts as zeros. */
struct wf_reports {
    WF_ARRAY(struct wf_report) ranks;
};

static inline void wf_reports_destroy(struct wf_reports *reports)
{
    for (size_t i = 0; i < reports->ranks.count; i++)
        free(reports->ranks.items[i].peers.items);
    free(reports->ranks.items);
    *reports = (struct wf_reports){ 0 };
}
