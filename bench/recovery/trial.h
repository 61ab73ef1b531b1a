/* trial.h: one trial, in memory that all its processes share. */
#pragma once
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <weft.h>

#include "base/portable.h"

#define MAX_RANKS 64
#define REDUCED_BYTES (64 * WF_KIB)

enum way { BY_LIST, BY_CONSENT, WAY_COUNT };

struct trial {
    int ranks;
    pthread_barrier_t everyone, survivors;
    ncclUniqueId id;
    atomic_bool on_gpu;
    atomic_int done; /* survivors, over all trials */
    _Atomic uint64_t killed_ns, error_ns[MAX_RANKS], reduced_ns[MAX_RANKS];
};

/* Ways and victims take turns. */
static inline enum way way_of(int number)
{
    return (enum way)(number % WAY_COUNT);
}

static inline int victim_of(const struct trial *trial, int number)
{
    return number / WAY_COUNT % trial->ranks;
}

/* Each ends its process, with a failure status after an error or a wrong result. A survivor has an
 * index from 0 to ranks - 2. */
_Noreturn void be_survivor(struct trial *trial, int index, int trials);
_Noreturn void be_victim(struct trial *trial, int number);
