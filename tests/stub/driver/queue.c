/* queue.c: runs operations once those that they follow are done.
 *
 * One thread stands for all of the process's GPUs, and gives each running kernel a turn in
 * rotation. Each host function gets a thread of its own, since it may block. */
#include "stub.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define REST_STEP_NS 20000
#define MOST_REST_STEPS 50

static pthread_cond_t work_ready = PTHREAD_COND_INITIALIZER, work_done = PTHREAD_COND_INITIALIZER;
static struct list unfinished, ready;

static void start_thread(void *(*body)(void *), void *argument)
{
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, NULL, body, argument) != 0)
        abort();
    pthread_setname_np(thread, "stub"); /* It would take the name of the caller's. */
    pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void operation_assign(struct operation **slot, struct operation *operation)
{
    struct operation *old = *slot;
    if (operation)
        operation->references++;
    *slot = operation;
    if (old && --old->references == 0)
        free(old);
}

struct operation *operation_create(const struct action *action)
{
    struct operation *operation = allocate(sizeof *operation);
    *operation = (struct operation){ .action = *action, .references = 1, .blockers = 1 };
    operation->action.owned = duplicate(action->owned, action->owned_bytes);
    list_add(&unfinished, operation);
    return operation;
}

void operation_follow(struct operation *operation, struct operation *earlier)
{
    if (!earlier || earlier->done)
        return;
    list_add(&earlier->followers, operation);
    operation->blockers++;
}

static void finish(struct operation *operation)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    operation->done_ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    operation->done = true;
    EACH (struct operation, follower, operation->followers)
        operation_submit(follower);
    list_clear(&operation->followers);
    list_remove(&unfinished, operation);
    free(operation->action.owned);
    operation_assign(&operation, NULL);
    pthread_cond_broadcast(&work_done);
}

static void *run_callback(void *argument)
{
    struct operation *operation = argument;
    in_callback = true;
    operation->action.callback(operation->action.to);
    pthread_mutex_lock(&big_lock);
    finish(operation);
    pthread_mutex_unlock(&big_lock);
    return NULL;
}

static void move_bytes(const struct action *action)
{
    if (action->type == COPY)
        memmove(action->to, action->owned ? action->owned : action->from, action->bytes);
    else if (action->width == 1)
        memset(action->to, (int)action->pattern, action->bytes);
    else
        for (size_t at = 0; at < action->bytes; at += action->width)
            memcpy((char *)action->to + at, &action->pattern, action->width);
}

/* Gives the operation a turn, without the lock. True once it is done. */
static bool advance(struct operation *operation, bool *progressed)
{
    const struct action *action = &operation->action;
    if (action->type == KERNEL) {
        if (!operation->launch)
            operation->launch =
                launch_create(action->function->kernel, action->owned, action->blocks,
                              action->threads, action->context->gpu);
        if (!launch_advance(operation->launch, progressed))
            return false;
        launch_destroy(operation->launch);
    } else if (action->type == WAIT) {
        region_require(action->from, action->context->gpu);
        if (__atomic_load_n((const uint32_t *)action->from, __ATOMIC_ACQUIRE) != action->pattern)
            return false;
    } else if (action->type != NOTHING) {
        move_bytes(action);
    }
    *progressed = true;
    return true;
}

static void take_ready(struct list *running)
{
    pthread_mutex_lock(&big_lock);
    while (!ready.count && !running->count)
        pthread_cond_wait(&work_ready, &big_lock);
    EACH (struct operation, operation, ready)
        list_add(running, operation);
    list_clear(&ready);
    pthread_mutex_unlock(&big_lock);
}

/* Newest first, so that work which lacks a dependency overtakes what it should have followed. */
static bool take_turns(struct list *running)
{
    bool progressed = false;
    for (size_t i = running->count; i-- > 0;) {
        struct operation *operation = running->items[i];
        if (!advance(operation, &progressed))
            continue;
        list_remove(running, operation);
        pthread_mutex_lock(&big_lock);
        finish(operation);
        pthread_mutex_unlock(&big_lock);
    }
    return progressed;
}

/* All kernels wait for others, who need the core. New work ends the rest. A yield would cost a
 * whole time slice on a busy machine. */
static void rest(unsigned steps)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_nsec += REST_STEP_NS * (long)(steps < MOST_REST_STEPS ? steps : MOST_REST_STEPS);
    until.tv_sec += until.tv_nsec / 1000000000;
    until.tv_nsec %= 1000000000;
    pthread_mutex_lock(&big_lock);
    if (!ready.count)
        pthread_cond_clockwait(&work_ready, &big_lock, CLOCK_MONOTONIC, &until);
    pthread_mutex_unlock(&big_lock);
}

static void *run_gpus(void *unused)
{
    struct list running = { 0 };
    dma_admit_thread();
    for (unsigned idle_turns = 0;;) {
        take_ready(&running);
        idle_turns = take_turns(&running) ? 0 : idle_turns + 1;
        if (idle_turns)
            rest(idle_turns);
    }
    return unused;
}

void operation_submit(struct operation *operation)
{
    static bool started;
    if (--operation->blockers)
        return;
    if (operation->action.type == CALLBACK) {
        start_thread(run_callback, operation);
        return;
    }
    if (!started)
        start_thread(run_gpus, NULL);
    started = true;
    list_add(&ready, operation);
    pthread_cond_signal(&work_ready);
}

void operation_wait(struct operation *operation)
{
    struct operation *kept = NULL;
    operation_assign(&kept, operation);
    while (kept && !kept->done)
        pthread_cond_wait(&work_done, &big_lock);
    operation_assign(&kept, NULL);
}

void queue_drain(CUcontext context)
{
    struct operation *all = operation_create(&(struct action){ .type = NOTHING });
    EACH (struct operation, operation, unfinished)
        if (operation->action.context == context)
            operation_follow(all, operation);
    operation_submit(all);
    operation_wait(all);
}
