/* shmem/members.h: a set of PEs. Every team is an arithmetic progression in the world, or among the
 * slots of one host. */
#pragma once
#include "shmem/pe.h"

struct wf_members {
    int first, step, size; /* `step` is not 0, and may be negative */
    bool of_slots;
};

static inline int wf_members_pe(struct wf_members members, int index)
{
    int number = members.first + members.step * index;
    return members.of_slots ? wf_pe.mapped_pes[number] : number;
}

/* -1 if `pe` is no member. */
static inline int wf_members_index(struct wf_members members, int pe)
{
    int index = ((members.of_slots ? wf_pe.slots[pe] : pe) - members.first) / members.step;
    return index >= 0 && index < members.size && wf_members_pe(members, index) == pe ? index : -1;
}

/* How many are on this host. */
static inline int wf_members_mapped(struct wf_members members)
{
    int count = 0;
    for (int index = 0; index < members.size; index++)
        count += wf_pe_is_mapped(wf_members_pe(members, index));
    return count;
}

/* The first PE of those, which must exist. */
static inline int wf_members_leader(struct wf_members members)
{
    int index = 0;
    while (!wf_pe_is_mapped(wf_members_pe(members, index)))
        index++;
    return wf_members_pe(members, index);
}

/* Picks the members at `start`, `start` + `stride` and so on. False unless they exist and differ.
 */
static inline bool wf_members_pick(struct wf_members from, int start, long long stride, int size,
                                   struct wf_members *out)
{
    long long last = start + stride * (size - 1LL);
    if (size < 1 || start < 0 || start >= from.size || last < 0 || last >= from.size ||
        (size > 1 && stride == 0))
        return false;
    *out = (struct wf_members){ from.first + from.step * start,
                                size > 1 ? from.step * (int)stride : 1, size, from.of_slots };
    return true;
}

static inline bool wf_members_equal(struct wf_members a, struct wf_members b)
{
    return a.first == b.first && a.step == b.step && a.size == b.size && a.of_slots == b.of_slots;
}
