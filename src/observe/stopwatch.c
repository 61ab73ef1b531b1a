/* observe/stopwatch.c: a ring of stamps, and the thread that reads it. */
#include "observe/stopwatch.h"

#include <string.h>

#include "base/clock.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/thread.h"
#include "observe/lap.h"

#define STAMPS 65536
#define LEAST_NAP_NS (50 * WF_US)
#define MOST_NAP_NS (2 * WF_MS)

struct wf_stopwatch {
    struct wf_stopwatch *next; /* among the process's */
    struct wf_lap_timer timer; /* the thread's */
    struct wf_stamp *stamps, *on_gpu;
    pthread_t thread;

    /* The issuing thread's. */
    struct wf_lap *armed;
    uint64_t given; /* stamps, ever */
    bool has_complained;

    pthread_mutex_t lock;
    pthread_cond_t news;
    struct wf_lap *first, *last;
    uint64_t returned;
    bool closing;
};

WF_DEFINE_LOCK(list_lock)
static struct wf_stopwatch *watches;

/* Reads until the lap is over, or for the last time. */
static void time_lap(struct wf_stopwatch *watch, struct wf_lap *lap)
{
    for (uint64_t since_ns = wf_now_ns();;) {
        pthread_mutex_lock(&watch->lock);
        bool closing = watch->closing;
        pthread_mutex_unlock(&watch->lock);
        if (wf_lap_read(lap, &watch->timer, closing) || closing)
            return;
        struct timespec pause =
            wf_timespec(wf_clamp((wf_now_ns() - since_ns) / 64, LEAST_NAP_NS, MOST_NAP_NS));
        nanosleep(&pause, NULL);
    }
}

static void *run(void *pointer)
{
    struct wf_stopwatch *watch = pointer;
    pthread_mutex_lock(&watch->lock);
    while (watch->first || !watch->closing) {
        struct wf_lap *lap = watch->first;
        if (!lap) {
            pthread_cond_wait(&watch->news, &watch->lock);
            continue;
        }
        pthread_mutex_unlock(&watch->lock);
        time_lap(watch, lap);
        pthread_mutex_lock(&watch->lock);
        watch->first = lap->next;
        watch->returned = lap->ring_end;
        free(lap);
    }
    pthread_mutex_unlock(&watch->lock);
    return NULL;
}

/* Needs the list's lock. Only the first call for a watch does anything. */
static void halt(struct wf_stopwatch *watch)
{
    pthread_mutex_lock(&watch->lock);
    bool running = !watch->closing;
    watch->closing = true;
    pthread_cond_signal(&watch->news);
    pthread_mutex_unlock(&watch->lock);
    if (running)
        pthread_join(watch->thread, NULL);
}

/* For programs that do not destroy their communicators. It runs before the destructors of a plugin
 * that was loaded by then, and before the trace's last write. */
static void halt_all(void)
{
    pthread_mutex_lock(&list_lock);
    for (struct wf_stopwatch *watch = watches; watch; watch = watch->next)
        if (!pthread_equal(watch->thread, pthread_self()))
            halt(watch);
    pthread_mutex_unlock(&list_lock);
}

static void forget_in_child(void)
{
    watches = NULL;
}

static void watch_process(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
    atexit(halt_all);
}

static void free_watch(struct wf_stopwatch *watch)
{
    pthread_cond_destroy(&watch->news);
    pthread_mutex_destroy(&watch->lock);
    free(watch->armed);
    free(watch);
}

enum wf_cause wf_stopwatch_create(struct wf_stopwatch **out, const struct wf_audience *audience,
                                  struct wf_gpu_engine *engine, struct wf_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_process);
    WF_TRY(wf_gpu_engine_open_stamps(engine, STAMPS, err));
    struct wf_stopwatch *watch = calloc(1, sizeof *watch);
    if (!watch)
        return wf_fail_memory(err, "the timing of kernels");
    watch->timer.audience = audience;
    watch->stamps = (struct wf_stamp *)engine->stamps.base;
    watch->on_gpu = (struct wf_stamp *)engine->stamps.pinned_base;
    pthread_mutex_init(&watch->lock, NULL);
    pthread_cond_init(&watch->news, NULL);
    if (wf_thread_start(&watch->thread, "weft-stopwatch", run, watch, err) != WF_OK) {
        free_watch(watch);
        return err->cause;
    }
    pthread_mutex_lock(&list_lock);
    watch->next = watches;
    *out = watches = watch;
    pthread_mutex_unlock(&list_lock);
    return WF_OK;
}

void wf_stopwatch_destroy(struct wf_stopwatch *watch)
{
    if (!watch)
        return;
    pthread_mutex_lock(&list_lock);
    struct wf_stopwatch **at = &watches;
    while (*at != watch)
        at = &(*at)->next;
    *at = watch->next;
    halt(watch);
    pthread_mutex_unlock(&list_lock);
    free_watch(watch);
}

void wf_stopwatch_arm(struct wf_stopwatch *watch, struct wf_gpu_task *task, uint32_t blocks,
                      const struct wf_sighting *collectives, const struct wf_sighting *transfers,
                      size_t transfer_count)
{
    uint64_t count = ((uint64_t)task->work.collective_count + (transfer_count > 0)) * blocks;
    uint64_t start = watch->given;
    if (start % STAMPS + count > STAMPS)
        start = wf_round_up(start, STAMPS);
    pthread_mutex_lock(&watch->lock);
    bool fits = count <= STAMPS && (!watch->first || start + count - watch->returned <= STAMPS);
    if (!watch->first)
        watch->returned = start;
    pthread_mutex_unlock(&watch->lock);
    free(watch->armed);
    watch->armed = fits ? wf_lap_create(&watch->stamps[start % STAMPS], blocks, collectives,
                                        task->work.collective_count, transfers, transfer_count)
                        : NULL;
    if (watch->armed) {
        memset(&watch->stamps[start % STAMPS], 0, count * sizeof *watch->stamps);
        watch->armed->ring_end = start + count;
        task->stamps = &watch->on_gpu[start % STAMPS];
    } else if (!watch->has_complained) {
        watch->has_complained = true;
        wf_log(WF_LOG_ALWAYS, task->engine->comm.mesh.rank,
               "some kernels go untimed in the profile or trace, because too many are under way");
    }
}

void wf_stopwatch_follow(struct wf_stopwatch *watch)
{
    struct wf_lap *lap = watch->armed;
    watch->given = lap->ring_end;
    pthread_mutex_lock(&watch->lock);
    if (!watch->closing) {
        *(watch->first ? &watch->last->next : &watch->first) = lap;
        watch->last = lap;
        watch->armed = NULL;
        pthread_cond_signal(&watch->news);
    }
    pthread_mutex_unlock(&watch->lock);
}
