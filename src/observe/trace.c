/* observe/trace.c: the queue of slices, and the thread that writes them. */
#include "observe/trace.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/thread.h"
#include "control/control.h"

#define CAPACITY 16384
#define PERIOD_NS (100 * WF_MS)     /* so a killed process loses little */
#define PATIENCE_NS (5 * WF_SECOND) /* with a file system that does not answer */

struct wf_trace {
    struct wf_trace_owner owner;
    struct queue *queue;
    struct wf_trace *next; /* among the closed */
    int tracks[];
};

/* The thread and the last rank to close share it, and whichever is later frees it. */
struct queue {
    pthread_cond_t work, progress;
    int ranks, holders;
    bool broken, hurried;
    uint64_t begun, finished; /* rounds of writing */
    struct wf_trace *closed;  /* slices may still point at them */

    struct wf_slice *filling; /* one of `halves`, while the thread writes the other */
    size_t count, open;       /* each open slice has room set aside for its end */
    uint64_t taken, lost;

    int first_rank;
    struct wf_settings settings;
    struct wf_slice halves[2][CAPACITY];
};

WF_DEFINE_LOCK(lock)
static struct queue *current; /* has ranks */

static void complain(const struct wf_settings *settings, int rank, const char *outcome,
                     const struct wf_error *err)
{
    char text[WF_ERROR_TEXT_BYTES];
    wf_error_text(err, text);
    wf_log(WF_LOG_ALWAYS, rank, "%s in \"%.400s\" (WEFT_TRACE): %s", outcome, settings->trace_dir,
           text);
}

/* Needs the lock. */
static void let_go(struct queue *queue)
{
    if (--queue->holders > 0)
        return;
    pthread_cond_destroy(&queue->work);
    pthread_cond_destroy(&queue->progress);
    free(queue);
}

/* Is called with the lock, and writes without it. */
static void write_round(struct queue *queue, struct wf_trace_file *file)
{
    struct wf_error err;
    struct wf_slice *slices = queue->filling;
    struct wf_trace *closed = queue->closed;
    size_t count = queue->count;
    uint64_t lost = queue->lost;
    bool broken = queue->broken;
    queue->filling = queue->halves[slices == queue->halves[0]];
    queue->taken += count;
    queue->count = queue->lost = 0;
    queue->closed = NULL;
    queue->hurried = false;
    queue->begun++;
    pthread_mutex_unlock(&lock);
    if (!broken && count + lost > 0 &&
        (broken = wf_trace_file_append(file, slices, count, lost, &err) != WF_OK))
        complain(&queue->settings, queue->first_rank, "the trace ends early", &err);
    for (struct wf_trace *trace; (trace = closed); free(trace))
        closed = trace->next;
    pthread_mutex_lock(&lock);
    queue->broken = broken;
}

static void *run(void *pointer)
{
    struct queue *queue = pointer;
    struct wf_trace_file file;
    struct wf_error err;
    bool opened = wf_trace_file_create(&file, queue->settings.trace_dir, queue->first_rank,
                                       (uint64_t)queue->settings.trace_bytes, &err) == WF_OK;
    if (!opened)
        complain(&queue->settings, queue->first_rank, "no trace", &err);
    pthread_mutex_lock(&lock);
    queue->broken = !opened;
    while (queue->ranks > 0 || queue->closed) {
        struct timespec until = wf_timespec(wf_now_ns() + PERIOD_NS);
        if (!queue->hurried)
            pthread_cond_timedwait(&queue->work, &lock, &until);
        write_round(queue, &file);
        queue->finished++;
        pthread_cond_broadcast(&queue->progress);
    }
    let_go(queue);
    pthread_mutex_unlock(&lock);
    if (opened)
        wf_trace_file_destroy(&file);
    return NULL;
}

static void hurry(struct queue *queue)
{
    queue->hurried = true;
    pthread_cond_signal(&queue->work);
}

/* Needs the lock. Waits until the thread has taken all that is queued, and has finished with it. */
static void flush(struct queue *queue)
{
    struct timespec until = wf_timespec(wf_now_ns() + PATIENCE_NS);
    queue->holders++;
    hurry(queue);
    for (uint64_t next = queue->begun + 1; queue->finished < next;)
        if (pthread_cond_timedwait(&queue->progress, &lock, &until) != 0)
            break;
    let_go(queue);
}

static void forget_in_child(void)
{
    current = NULL;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

/* For programs that do not destroy their communicators. */
__attribute__((destructor)) static void flush_at_exit(void)
{
    struct timespec until = wf_wall_deadline(PATIENCE_NS);
    if (pthread_mutex_timedlock(&lock, &until) != 0) /* A signal's handler may have called exit. */
        return;
    if (current)
        flush(current);
    pthread_mutex_unlock(&lock);
}

/* Needs the lock. */
static enum wf_cause start_queue(const struct wf_subject *subject, struct wf_error *err)
{
    pthread_t thread;
    struct queue *queue = calloc(1, sizeof *queue);
    if (!queue)
        return wf_fail_memory(err, "its queue");
    wf_control_condition_init(&queue->work);
    wf_control_condition_init(&queue->progress);
    queue->holders = 1;
    queue->filling = queue->halves[0];
    queue->first_rank = subject->rank;
    queue->settings = *subject->settings;
    if (wf_thread_start(&thread, "weft-trace", run, queue, err) != WF_OK) {
        let_go(queue);
        return err->cause;
    }
    pthread_detach(thread);
    current = queue;
    return WF_OK;
}

struct wf_trace *wf_trace_open(const struct wf_subject *subject)
{
    struct wf_error err;
    if (!subject->settings->trace_dir[0])
        return NULL;
    struct wf_trace *trace =
        calloc(1, sizeof *trace + wf_trace_tracks(subject->ranks) * sizeof *trace->tracks);
    pthread_mutex_lock(&lock);
    enum wf_cause cause = !trace    ? wf_fail_memory(&err, "a rank's tracks")
                          : current ? WF_OK
                                    : start_queue(subject, &err);
    if (cause == WF_OK) {
        trace->queue = current;
        current->ranks++;
    }
    pthread_mutex_unlock(&lock);
    if (cause != WF_OK) {
        complain(subject->settings, subject->rank, "no trace", &err);
        free(trace);
        return NULL;
    }
    trace->owner = (struct wf_trace_owner){ subject->id, subject->rank, "", trace->tracks };
    snprintf(trace->owner.name, sizeof trace->owner.name, "%s", subject->name);
    return trace;
}

void wf_trace_close(struct wf_trace *trace)
{
    if (!trace)
        return;
    struct queue *queue = trace->queue;
    pthread_mutex_lock(&lock);
    trace->next = queue->closed;
    queue->closed = trace;
    if (--queue->ranks == 0) {
        current = NULL;
        flush(queue);
    }
    pthread_mutex_unlock(&lock);
}

/* Needs the lock, and room. */
static struct wf_slice *push(struct wf_trace *trace, const struct wf_slice *slice)
{
    struct queue *queue = trace->queue;
    struct wf_slice *copy = &queue->filling[queue->count++];
    *copy = *slice;
    copy->owner = &trace->owner;
    if (queue->count == CAPACITY / 4)
        hurry(queue);
    return copy;
}

struct wf_trace_ticket wf_trace_begin(struct wf_trace *trace, const struct wf_slice *slice)
{
    struct wf_trace_ticket ticket = { 0, slice->track };
    if (!trace)
        return ticket;
    struct queue *queue = trace->queue;
    pthread_mutex_lock(&lock);
    if (!queue->broken && queue->count + queue->open + 2 <= CAPACITY) {
        push(trace, slice)->end_ns = 0;
        ticket.place = queue->taken + queue->count;
        queue->open++;
    } else {
        queue->lost++;
    }
    pthread_mutex_unlock(&lock);
    return ticket;
}

/* A slice that is still queued is completed where it is. One that outlasts a write has its
 * beginning in the file already, which is what shows the call that a killed process was stuck in.
 */
void wf_trace_end(struct wf_trace *trace, struct wf_trace_ticket ticket, uint64_t end_ns,
                  bool failed)
{
    if (!ticket.place)
        return;
    struct queue *queue = trace->queue;
    pthread_mutex_lock(&lock);
    struct wf_slice *slice = ticket.place > queue->taken
                                 ? &queue->filling[ticket.place - queue->taken - 1]
                                 : push(trace, &(struct wf_slice){ .track = ticket.track });
    slice->end_ns = wf_max(end_ns, slice->begin_ns);
    slice->failed = failed;
    queue->open--;
    pthread_mutex_unlock(&lock);
}
