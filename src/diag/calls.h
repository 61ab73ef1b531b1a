/* diag/calls.h: a rank's counts of calls, and its latest ones.
 *
 * The issuing thread writes, with no lock and no clock. Any thread may read, and may then get an
 * entry that is being replaced. */
#pragma once
#include "base/types.h"
#include "diag/report.h"

struct wf_calls {
    uint64_t issued;
    uint64_t launched, completed; /* collectives; the second only on the CPU */
    uint64_t graphs;              /* nonzero once a call has been captured */
    uint64_t running;             /* nonzero while a CPU call is going on */
    uint64_t actor;               /* as in struct wf_report */
    uint64_t counts[WF_CALL_KINDS];
    struct wf_noted_call {
        uint64_t count, call; /* as in a header */
        uint64_t number;      /* 0 if it has none, or WF_CAPTURED */
    } recent[WF_RECENT_CALLS];
};

#define WF_CAPTURED UINT64_MAX

static inline uint64_t wf_calls_increment(uint64_t *counter)
{
    uint64_t value = wf_load_relaxed(counter) + 1;
    wf_store_relaxed(counter, value);
    return value;
}

static inline void wf_calls_note(struct wf_calls *calls, const struct wf_header *header,
                                 bool captured)
{
    unsigned kind = wf_header_signature(header).kind;
    uint64_t number = 0;
    if (captured)
        wf_store_relaxed(&calls->graphs, 1);
    else if (wf_kind_is_collective(kind))
        number = wf_calls_increment(&calls->launched);
    if (wf_load_relaxed(&calls->graphs))
        number = captured ? WF_CAPTURED : 0;
    struct wf_noted_call *entry = &calls->recent[wf_load_relaxed(&calls->issued) % WF_RECENT_CALLS];
    wf_store_relaxed(&entry->count, header->count);
    wf_store_relaxed(&entry->call, header->call);
    wf_store_relaxed(&entry->number, number);
    wf_calls_increment(&calls->counts[kind]);
    wf_calls_increment(&calls->issued);
}
