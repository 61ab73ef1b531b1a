/* doctor/fold.c: reports as text, with equal hosts folded together. */
#include <string.h>

#include "doctor/report.h"

#define NAMES_BYTES 4096

struct group {
    const struct wf_report *first;
    size_t size;
    enum wf_verdict worst;
    uint64_t varied; /* a bit for each check whose evidence differs among the hosts */
};

/* Skips what stands in parentheses. */
static const char *next_general(const char *at)
{
    for (int depth = 0; *at && (depth > 0 || *at == '('); at++)
        depth += (*at == '(') - (*at == ')');
    return at;
}

static bool checks_agree(const struct wf_check *a, const struct wf_check *b)
{
    if (!b || a->verdict != b->verdict)
        return false;
    const char *x = next_general(a->detail), *y = next_general(b->detail);
    for (; *x && *x == *y; y = next_general(y + 1))
        x = next_general(x + 1);
    return *x == *y;
}

static bool joins(struct group *group, const struct wf_report *report)
{
    uint64_t varied = 0;
    if (group->first->count != report->count)
        return false;
    for (int i = 0; i < report->count; i++) {
        const struct wf_check *ours = &group->first->checks[i], *theirs = &report->checks[i];
        if (strcmp(ours->id, theirs->id) != 0 || !checks_agree(ours, theirs))
            return false;
        varied |= (uint64_t)(strcmp(ours->detail, theirs->detail) != 0) << i;
    }
    group->varied |= varied;
    group->size++;
    return true;
}

static int odd_first(const void *left, const void *right)
{
    const struct group *a = left, *b = right;
    enum wf_verdict x = wf_max(a->worst, WF_UNSEEN), y = wf_max(b->worst, WF_UNSEEN);
    if (x != y)
        return x > y ? -1 : 1;
    if (a->size != b->size)
        return a->size < b->size ? -1 : 1;
    return (a->first > b->first) - (a->first < b->first);
}

static void print_checks(const struct group *group, const struct group *usual, bool all)
{
    for (int i = 0; i < group->first->count; i++) {
        const struct wf_check *check = &group->first->checks[i];
        const struct wf_check *common = wf_report_find(usual->first, check->id);
        if (!all && check->verdict < WF_UNSEEN && (!common || checks_agree(check, common)))
            continue;
        printf("  %-6s %-22s %s", wf_verdict_names[check->verdict], check->id, check->detail);
        if (group->varied >> i & 1)
            printf(" [as on %s]", group->first->host);
        putchar('\n');
        if (check->fix[0])
            printf("  %-6s %22s %s\n", "", "fix:", check->fix);
    }
}

static void print_heading(const struct group *group, const char *const *names)
{
    char list[NAMES_BYTES];
    wf_hosts_compress(list, sizeof list, names, group->size);
    fputs(list, stdout);
    if (group->size > 1)
        printf(" (%zu hosts)", group->size);
    printf(": %s\n", group->worst == WF_FAIL   ? "FAILED"
                     : group->worst == WF_WARN ? "no failure, with warnings"
                                               : "no failure");
}

enum wf_cause wf_reports_print_text(const struct wf_report *reports, size_t count, bool verbose,
                                    struct wf_error *err)
{
    static const struct wf_report *leaders[WF_MAX_HOSTS];
    static const char *names[WF_MAX_HOSTS];
    struct group *groups = calloc(count, sizeof *groups);
    if (!groups)
        return wf_fail_memory(err, "the report");
    size_t group_count = 0, failed = 0;
    for (size_t i = 0; i < count; i++) {
        size_t at = 0;
        while (at < group_count && !joins(&groups[at], &reports[i]))
            at++;
        if (at == group_count)
            groups[group_count++] =
                (struct group){ &reports[i], 1, wf_report_worst(&reports[i]), 0 };
        leaders[i] = groups[at].first;
        failed += groups[at].worst == WF_FAIL;
    }
    qsort(groups, group_count, sizeof *groups, odd_first);
    for (const struct group *group = groups; group < groups + group_count; group++) {
        size_t named = 0;
        for (size_t i = 0; i < count; i++)
            if (leaders[i] == group->first)
                names[named++] = reports[i].host;
        print_heading(group, names);
        print_checks(group, &groups[group_count - 1], verbose || count == 1);
    }
    if (count > 1)
        printf("%zu of %zu hosts failed\n", failed, count);
    free(groups);
    return WF_OK;
}
