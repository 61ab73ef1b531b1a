/* verbs/registrations.c: the table of registered memory. */
#include "net/registrations.h"

#include <sys/resource.h>

#include "cases.h"

static char memory[400];
static int live;

static void *enroll(void *refusing, void *base, size_t bytes, bool exposed)
{
    (void)bytes, (void)exposed;
    errno = ENOMEM;
    live += !refusing;
    return refusing ? NULL : base;
}

static void withdraw(void *handle)
{
    (void)handle;
    live--;
}

CASE(a_range_is_found_only_while_an_entry_holds_all_of_it)
{
    struct wf_registrations table = { .adapter = "nic", .enroll = enroll, .withdraw = withdraw };
    struct wf_error err;
    for (int at = 100; at < 400; at += 100)
        EXPECT(wf_registrations_add(&table, memory + at, 100, false, &err) == WF_OK, "%d", at);
    EXPECT(wf_registrations_find(&table, memory + 200, 100) == memory + 200, "a whole entry");
    EXPECT(wf_registrations_find(&table, memory + 199, 1) == memory + 100, "its last byte");
    EXPECT(!wf_registrations_find(&table, memory + 199, 2), "across two entries");
    EXPECT(!wf_registrations_find(&table, memory + 99, 2), "from before the first");
    EXPECT(!wf_registrations_find(&table, memory + 150, SIZE_MAX), "a size that wraps");
    wf_registrations_drop(&table, memory, 100);
    EXPECT(live == 3, "a neighbour was dropped");
    wf_registrations_drop(&table, memory + 199, 2);
    EXPECT(live == 1 && !wf_registrations_find(&table, memory + 250, 1), "an entry is stale");
    EXPECT(wf_registrations_find(&table, memory + 300, 1), "the third is lost");
    wf_registrations_clear(&table);
    EXPECT(live == 0, "%d are left", live);
}

CASE(a_refusal_shows_the_limit_on_locked_memory)
{
    struct wf_registrations table = { .adapter = "nic", .context = memory, .enroll = enroll };
    struct wf_error err;
    EXPECT(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 8192, 8192 }) == 0, "no limit");
    EXPECT(wf_registrations_add(&table, memory, 400, true, &err) == WF_SYSTEM, "it succeeded");
    EXPECT(strstr(err.what, "may lock 8 KiB") && strstr(err.advice, "ulimit -l"), "%s", err.what);
    EXPECT(!wf_registrations_find(&table, memory, 1), "it has an entry");
    wf_registrations_clear(&table);
}
