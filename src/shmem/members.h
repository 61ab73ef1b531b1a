/* shmem/members.h: a set of PEs. Every team is an arithmetic progression in the world. */
#pragma once
#include <stdbool.h>

struct wf_members {
    int first, step, size; /* `step` is not 0, and may be negative */
};

static inline int wf_members_pe(struct wf_members members, int index)
{
    return members.first + members.step * index;
}

/* -1 if `pe` is no member. */
static inline int wf_members_index(struct wf_members members, int pe)
{
    int index = (pe - members.first) / members.step;
    return index >= 0 && index < members.size && wf_members_pe(members, index) == pe ? index : -1;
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
    *out = (struct wf_members){ wf_members_pe(from, start), size > 1 ? from.step * (int)stride : 1,
                                size };
    return true;
}

static inline bool wf_members_equal(struct wf_members a, struct wf_members b)
{
    return a.first == b.first && a.step == b.step && a.size == b.size;
}
