/* control/member.c: naming ranks. */
#include "control/member.h"

#include <stdio.h>
#include <unistd.h>

#include "control/control.h"

struct wf_member wf_member_self(const struct wf_address *address)
{
    struct wf_member member = { .address = *address,
                                .pid = getpid(),
                                .direct_ranks = wf_control_direct_ranks() };
    wf_host_name(member.host);
    return member;
}

struct wf_rank_name wf_member_name(const struct wf_member *member, int rank)
{
    struct wf_rank_name name;
    snprintf(name.text, sizeof name.text, "rank %d (%s, pid %d)", rank, member->host, member->pid);
    return name;
}

struct wf_error wf_member_lost(const struct wf_member *member, int rank, const char *why,
                               const char *done)
{
    struct wf_error err;
    char host[WF_HOST_BYTES];
    wf_host_name(host);
    if (why[0])
        wf_fail(&err, WF_REMOTE, rank, WF_PATH_ADVICE, "%s cannot be reached from %s: %s",
                wf_member_name(member, rank).text, host, why);
    else
        wf_fail(&err, WF_REMOTE, rank, "look at that rank's output and exit status", "%s %s",
                wf_member_name(member, rank).text, done);
    return err;
}

struct wf_error wf_member_blame(const struct wf_member *member, int rank,
                                const struct wf_error *err)
{
    struct wf_error blamed = *err;
    if (err->rank == WF_THIS_RANK)
        wf_fail(&blamed, WF_REMOTE, rank, err->advice, "%s failed: %s",
                wf_member_name(member, rank).text, err->what);
    return blamed;
}

void wf_ranks_text(char *text, size_t bytes, int ranks, bool (*is_listed)(const void *, int),
                   const void *context)
{
    size_t length = 0;
    text[0] = '\0';
    for (int first = 0, last; first < ranks; first = last + 1) {
        last = first;
        if (!is_listed(context, first))
            continue;
        while (last + 1 < ranks && is_listed(context, last + 1))
            last++;
        if (length + 32 > bytes) {
            snprintf(text + length, bytes - length, ", ...");
            return;
        }
        length +=
            (size_t)snprintf(text + length, bytes - length, "%s%d", length ? ", " : "", first);
        if (last > first)
            length += (size_t)snprintf(text + length, bytes - length, "-%d", last);
    }
}
