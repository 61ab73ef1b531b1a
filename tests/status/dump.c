/* status/dump.c: the format of reports, and writing dumps. The argument is an empty folder. */
#include "diag/dump.h"

#include <glob.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/types.h"
#include "cases.h"
#include "diag/report_json.h"

static struct wf_error err;

/* No field is 0, so that one that the format forgets is noticed. */
static struct wf_reports example(int64_t launched)
{
    static const struct wf_error error = { WF_REMOTE, 2, "it \"went\"\n", "look" };
    static const struct wf_report_peer peer = { 2,
                                                77,
                                                "b",
                                                WF_PEER_GONE,
                                                1,
                                                { WF_SYSTEM, 2, "x", "y" },
                                                { 9, "Recv", 3, true },
                                                4,
                                                WF_REMOTE_SILENT };
    static const struct wf_report report = {
        .comm = UINT64_MAX - 1,
        .name = "caf\xc3\xa9\x1b",
        .rank = 1,
        .ranks = 3,
        .pid = 76,
        .host = "a",
        .device = WF_UNKNOWN,
        .driver_version = 13000,
        .actor = 1ULL << 63,
        .state = WF_RANK_FAILED,
        .error_ns = 4,
        .step = "s",
        .driver_call = "cuInit",
        .driver_call_ns = 5,
        .completed = WF_UNKNOWN,
        .graphs = true,
        .idle_ns = INT64_MAX,
        .counts = { [WF_REDUCE] = 7, [WF_RECV] = 8 },
        .recent = { { { (1ULL << 53) + 1, 2, WF_REDUCE, WF_BF16, WF_MAX }, 6, true } },
        .recent_count = 1,
    };
    struct wf_reports reports = { 0 };
    EXPECT(WF_ARRAY_RESERVE(reports.ranks, 1), "memory");
    struct wf_report *copy = memcpy(reports.ranks.items, &report, sizeof report);
    EXPECT(WF_ARRAY_RESERVE(copy->peers, 1), "memory");
    memcpy(copy->peers.items, &peer, sizeof peer);
    reports.ranks.count = copy->peers.count = 1;
    copy->error = error;
    copy->launched = launched;
    return reports;
}

static bool same_bytes(const void *a, const void *b, size_t bytes)
{
    return memcmp(a, b, bytes) == 0;
}

static size_t files(const char *pattern, struct wf_reports *first)
{
    glob_t found;
    if (glob(pattern, 0, NULL, &found) != 0)
        return 0;
    struct wf_json_document document;
    int64_t time_ms;
    if (first) {
        EXPECT(wf_json_read_file(&document, found.gl_pathv[0], &err) == WF_OK, "%s", err.what);
        EXPECT(wf_reports_decode(&document, first, &time_ms, &err) == WF_OK, "%s", err.what);
        wf_json_document_destroy(&document);
    }
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static void start(const char *directory, int64_t launched)
{
    struct wf_reports reports = example(launched);
    wf_dump_start(directory, &reports);
    EXPECT(!reports.ranks.items, "the reports were not taken over");
}

/* A busy machine may need more than the second that one call waits. */
static void settle(void)
{
    for (int i = 0; i < 60; i++)
        wf_dump_settle();
}

CASE(a_report_comes_back_from_a_dump_as_it_was)
{
    struct wf_reports sent = example(5), got;
    EXPECT(chdir(case_argument()) == 0, "%m");
    start("new/folder/", 5);
    settle();
    EXPECT(files("new/folder/weft-*.json", &got) == 1 && got.ranks.count == 1, "one report");
    const struct wf_report *a = sent.ranks.items, *b = got.ranks.items;
    EXPECT(same_bytes(a, b, offsetof(struct wf_report, peers)), "the report differs");
    EXPECT(b->peers.count == 1 &&
               same_bytes(a->peers.items, b->peers.items, sizeof *a->peers.items),
           "the peer differs");
    wf_reports_destroy(&sent);
    wf_reports_destroy(&got);
}

CASE(each_folder_keeps_the_last_dump_of_each_process)
{
    struct wf_reports got;
    EXPECT(chdir(case_argument()) == 0, "%m");
    for (int i = 1; i <= 200; i++)
        start(i % 2 ? "odd" : "even", i);
    settle();
    for (int odd = 0; odd < 2; odd++) {
        EXPECT(files(odd ? "odd/*" : "even/*", &got) == 1, "one file");
        EXPECT(got.ranks.items->launched == 200 - odd, "an earlier dump won");
        wf_reports_destroy(&got);
    }
#ifndef __SANITIZE_THREAD__ /* It forbids new threads in the child of a process that has some. */
    int status;
    if (fork() == 0) {
        start("odd", 1);
        settle();
        _exit(0);
    }
    EXPECT(wait(&status) > 0 && status == 0 && files("odd/*", NULL) == 2, "the child's file");
#endif
}

CASE(a_dump_that_fails_is_logged_once_and_leaves_the_earlier_one)
{
    struct wf_reports got;
    struct rlimit usual;
    char log[4096] = "";
    int ends[2], saved = dup(STDERR_FILENO);
    EXPECT(chdir(case_argument()) == 0 && pipe(ends) == 0, "%m");
    start(".", 1);
    settle();
    dup2(ends[1], STDERR_FILENO);
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 100, usual.rlim_max });
    for (int i = 0; i < 3; i++) {
        start(".", 2);
        settle();
    }
    setrlimit(RLIMIT_FSIZE, &usual);
    dup2(saved, STDERR_FILENO);
    close(ends[1]);
    EXPECT(read(ends[0], log, sizeof log - 1) > 0, "nothing was logged");
    EXPECT(strstr(log, "WEFT_DUMP_DIR") && strstr(log, "too large") && !strchr(log, '\n')[1], "%s",
           log);
    EXPECT(files("*", &got) == 1 && got.ranks.items->launched == 1, "the earlier dump");
    EXPECT(files(".weft*", NULL) == 0, "a part is left");
    wf_reports_destroy(&got);
}
