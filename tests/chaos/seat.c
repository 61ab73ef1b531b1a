/* seat.c: a process that plays round after round, and must end each as it began. */
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

#include "rank.h"
#include "rig/device.h"
#include "rig/process.h"

#define KEPT_MAPPINGS 24 /* The C library keeps the stacks of some threads. */

int my_seat;
struct record *my_record;

/* The rig's streams are for one rank here. */
const struct job *job_current(void)
{
    static const struct job job = { .ranks = 1 };
    return &job;
}

bool crew_is_threads(void)
{
    return false;
}

static int shared_mappings(void)
{
    return process_mappings("memfd:");
}

/* A sanitizer maps memory for each thread there has ever been, and a driver has pools. The
 * libraries of a network are loaded when it is first used. */
static int all_mappings(void)
{
    return UNDER_SANITIZER || device_is_gpu() ? 0 : process_mappings("") - process_mappings(".so");
}

static struct resource {
    const char *name;
    int (*count)(void);
    int slack, before;
} resources[] = {
    { "threads", process_threads, 0, 0 },
    { "descriptors", process_descriptors, 0, 0 },
    { "shared mappings", shared_mappings, 0, 0 },
    { "mappings", all_mappings, KEPT_MAPPINGS, 0 },
};

/* The library's threads end by themselves, shortly after the last communicator. On a GPU, memory
 * that was still in use at that time is freed by a later call. */
static void check_resources(void)
{
    double deadline_s = now_s() + (double)board->options.deadline_s / 2;
    for (const struct resource *it = resources; it < resources + LENGTH(resources); it++) {
        for (; it->count() > it->before + it->slack + (int)board->options.slack; pause_ms(1)) {
            if (now_s() > deadline_s) {
                if (it->count == process_descriptors)
                    process_list_descriptors();
                fail("a leak: %d %s are left, where there were %d", it->count(), it->name,
                     it->before);
            }
            if (device_is_gpu()) {
                steps_open();
                steps_close();
            }
        }
    }
}

/* A driver, like a sanitizer, sets some things up at their first use and keeps them. */
static void warm_up(void)
{
    struct team team = { .ranks = 1, .seats = { my_seat } };
    ncclUniqueId id;
    steps_open();
    OK(ncclGetUniqueId(&id));
    OK(ncclCommInitRank(&team.comm, 1, id, 0));
    CHECK(step_run(&team, &(struct step){ STAGED, ALL_REDUCE, MAX_SEATS, 0 }));
    OK(ncclCommDestroy(team.comm));
    steps_close();
    while (process_threads_named("weft-") > 0)
        pause_ms(1);
}

void seat_serve(int seat)
{
    static struct record unread;
    struct seat *mine = &board->seats[seat];
    my_seat = seat;
    my_record = &unread;
    mallopt(M_ARENA_MAX, 1);
    device_attach();
    warm_up();
    my_record = &mine->record;
    for (struct resource *it = resources; it < resources + LENGTH(resources); it++)
        it->before = it->count();
    for (;;) {
        mine->busy = false;
        while (sem_wait(&mine->ordered) != 0)
            CHECK_EQUAL(errno, EINTR);
        if (mine->order == QUIT)
            exit(0);
        (mine->order == PLAY        ? rank_play
         : mine->order == JOIN_LATE ? rank_join_late
                                    : check_resources)();
    }
}
