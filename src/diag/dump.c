/* diag/dump.c: a queue of dumps, and a thread that runs while the queue has any. */
#include "diag/dump.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "control/control.h"
#include "diag/folder.h"
#include "diag/report_json.h"

#define SETTLE_NS WF_SECOND

struct dump {
    struct dump *next;
    struct wf_reports reports;
    int64_t time_ms;
    char directory[];
};

static pthread_mutex_t lock;
static pthread_cond_t idle;
static struct dump *queue; /* at most one for each directory */
static bool writing;
static char name[WF_FILE_NAME_BYTES]; /* of this copy's file; only the thread uses it */

/* A forked child leaves its parent's dumps to the parent. */
static void reset(void)
{
    pthread_mutex_init(&lock, NULL);
    wf_control_condition_init(&idle);
    queue = NULL;
    writing = false;
    name[0] = '\0';
}

__attribute__((constructor)) static void watch_forks(void)
{
    reset();
    pthread_atfork(NULL, NULL, reset);
}

static void complain(const char *directory, const struct wf_error *err)
{
    static atomic_bool logged;
    if (!atomic_exchange_explicit(&logged, true, memory_order_relaxed))
        wf_log(WF_LOG_ALWAYS, WF_THIS_RANK, "no dump in \"%.400s\" (WEFT_DUMP_DIR): %s", directory,
               err->what);
}

static enum wf_cause write_file(int directory, const struct dump *dump, struct wf_error *err)
{
    char aside[WF_FILE_NAME_BYTES + 8];
    snprintf(aside, sizeof aside, ".%s.part", name);
    int fd = openat(directory, aside, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return wf_fail_errno(err, "cannot create a file");
    /* Not through stdio, whose buffer a forked child would write again as it exits. */
    char *text;
    size_t bytes, done = 0;
    bool good = wf_reports_encode(&dump->reports, dump->time_ms, &text, &bytes);
    for (ssize_t wrote; good && done < bytes; done += (size_t)wrote)
        good = (wrote = write(fd, text + done, bytes - done)) > 0;
    free(text);
    good &= close(fd) == 0;
    if (good && renameat(directory, aside, directory, name) == 0)
        return WF_OK;
    wf_fail_errno(err, "cannot write %s", name);
    unlinkat(directory, aside, 0);
    return err->cause;
}

static enum wf_cause write_dump(struct dump *dump, struct wf_error *err)
{
    if (!name[0])
        WF_TRY(wf_folder_name_file(name, WF_DUMP_PREFIX, WF_DUMP_SUFFIX, err));
    int directory;
    WF_TRY(wf_folder_open(dump->directory, &directory, err));
    enum wf_cause cause = write_file(directory, dump, err);
    close(directory);
    return cause;
}

static void destroy(struct dump *dump)
{
    if (dump)
        wf_reports_destroy(&dump->reports);
    free(dump);
}

static void *run(void *unused)
{
    pthread_mutex_lock(&lock);
    for (struct dump *dump; (dump = queue);) {
        struct wf_error err;
        queue = dump->next;
        pthread_mutex_unlock(&lock);
        if (write_dump(dump, &err) != WF_OK)
            complain(dump->directory, &err);
        destroy(dump);
        pthread_mutex_lock(&lock);
    }
    writing = false;
    pthread_cond_broadcast(&idle);
    pthread_mutex_unlock(&lock);
    return unused;
}

/* Gives the dump that will not be written after all, if there is one. */
static struct dump *enqueue(struct dump *dump)
{
    struct wf_error err;
    pthread_t thread;
    if (!writing) {
        if (wf_thread_start(&thread, "weft-dump", run, NULL, &err) != WF_OK) {
            complain(dump->directory, &err);
            return dump;
        }
        pthread_detach(thread);
        writing = true;
    }
    struct dump **at = &queue;
    while (*at && strcmp((*at)->directory, dump->directory) != 0)
        at = &(*at)->next;
    struct dump *outdated = *at;
    dump->next = outdated ? outdated->next : NULL;
    *at = dump;
    return outdated;
}

void wf_dump_start(const char *directory, struct wf_reports *reports)
{
    size_t bytes = strlen(directory) + 1;
    struct dump *dump = directory[0] ? malloc(sizeof *dump + bytes) : NULL;
    if (!dump) {
        struct wf_error err;
        if (directory[0] && wf_fail_memory(&err, "a dump"))
            complain(directory, &err);
        wf_reports_destroy(reports);
        return;
    }
    *dump = (struct dump){ .reports = *reports, .time_ms = wf_reports_time_ms() };
    memcpy(dump->directory, directory, bytes);
    *reports = (struct wf_reports){ 0 };
    pthread_mutex_lock(&lock);
    dump = enqueue(dump);
    pthread_mutex_unlock(&lock);
    destroy(dump);
}

void wf_dump_settle(void)
{
    struct timespec until = wf_timespec(wf_now_ns() + SETTLE_NS);
    pthread_mutex_lock(&lock);
    while (writing && pthread_cond_timedwait(&idle, &lock, &until) == 0) {
    }
    pthread_mutex_unlock(&lock);
}
