/* control/sweep.c: the shape of the tree, and who tells whom. */
#include "control/sweep.h"

struct wf_sweep wf_sweep_make(const struct wf_sweep_driver *driver, int rank, int ranks)
{
    return (struct wf_sweep){ driver, rank, ranks, .reported_to = -1 };
}

void wf_sweep_clear(struct wf_sweep *sweep)
{
    free(sweep->contacts.items);
}

int wf_sweep_span(int rank, int ranks)
{
    int lowest_bit = rank & -rank;
    return rank > 0 && lowest_bit < ranks - rank ? lowest_bit : ranks - rank;
}

int wf_sweep_parent(const struct wf_sweep *sweep)
{
    for (int above = sweep->rank; above > 0;) {
        above &= above - 1;
        if (!sweep->driver->is_out(sweep, above))
            return above;
    }
    for (int lowest = 1; lowest < sweep->rank; lowest++)
        if (!sweep->driver->is_out(sweep, lowest))
            return lowest;
    return -1;
}

int wf_sweep_next_child(const struct wf_sweep *sweep, int after)
{
    int child = after < 0 ? sweep->rank + 1 : after + wf_sweep_span(after, sweep->ranks);
    int end = wf_sweep_parent(sweep) < 0 ? sweep->ranks
                                         : sweep->rank + wf_sweep_span(sweep->rank, sweep->ranks);
    while (child < end && sweep->driver->is_out(sweep, child))
        child++;
    return child < end ? child : -1;
}

static struct wf_sweep_contact *find(const struct wf_sweep *sweep, int rank)
{
    for (size_t i = 0; i < sweep->contacts.count; i++)
        if (sweep->contacts.items[i].rank == rank)
            return &sweep->contacts.items[i];
    return NULL;
}

static struct wf_sweep_contact *enter(struct wf_sweep *sweep, int rank)
{
    struct wf_sweep_contact *contact = find(sweep, rank);
    if (!contact && WF_ARRAY_RESERVE(sweep->contacts, 1)) {
        contact = &sweep->contacts.items[sweep->contacts.count++];
        *contact = (struct wf_sweep_contact){ .rank = rank };
    }
    sweep->starved |= !contact;
    return contact;
}

bool wf_sweep_has_part(const struct wf_sweep *sweep, int child)
{
    const struct wf_sweep_contact *contact = find(sweep, child);
    return contact && contact->has_reported;
}

bool wf_sweep_hear(struct wf_sweep *sweep, int from, enum wf_sweep_word word)
{
    struct wf_sweep_contact *contact = enter(sweep, from);
    if (!contact)
        return false;
    contact->wants_result = word != WF_SWEEP_RESULT && (word == WF_SWEEP_PART || !sweep->asks_all);
    if (sweep->has_result || word == WF_SWEEP_ASK)
        return false;
    if (word == WF_SWEEP_PART)
        contact->has_reported = true;
    else
        sweep->has_result = from == sweep->reported_to || contact->asked;
    return word == WF_SWEEP_PART || sweep->has_result;
}

/* True if all have reported. */
static bool poll_children(struct wf_sweep *sweep)
{
    bool complete = true;
    for (int child = -1; (child = wf_sweep_next_child(sweep, child)) >= 0;) {
        struct wf_sweep_contact *contact = enter(sweep, child);
        if (!contact)
            return false;
        bool inherited = (child & (child - 1)) != sweep->rank;
        if (!contact->has_reported && !contact->asked && (inherited || sweep->asks_all)) {
            contact->asked = true;
            sweep->driver->send(sweep, child, WF_SWEEP_ASK);
        }
        complete &= contact->has_reported;
    }
    return complete;
}

bool wf_sweep_advance(struct wf_sweep *sweep)
{
    int parent = wf_sweep_parent(sweep);
    if (!sweep->has_result && poll_children(sweep) &&
        (parent < 0 || parent != sweep->reported_to)) {
        sweep->driver->sum_up(sweep);
        sweep->has_result = parent < 0;
        sweep->reported_to = parent;
        if (parent >= 0)
            sweep->driver->send(sweep, parent, WF_SWEEP_PART);
    }
    /* Backwards, since the last child has the most ranks below it. */
    for (size_t i = sweep->contacts.count; sweep->has_result && i-- > 0;) {
        struct wf_sweep_contact *contact = &sweep->contacts.items[i];
        if (contact->wants_result && !sweep->driver->is_out(sweep, contact->rank))
            sweep->driver->send(sweep, contact->rank, WF_SWEEP_RESULT);
        contact->wants_result = false;
    }
    return sweep->has_result;
}
