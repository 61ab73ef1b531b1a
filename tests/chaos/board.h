/* board.h: the memory that the director and the seats share, so that nothing relies on the library
 * to check the library. Sets of seats are bit masks. */
#pragma once
#include <semaphore.h>
#include <stdatomic.h>

#include "rig/check.h"
#include "script.h"

#define MAX_AGREEMENTS 24
#define MAX_ERRORS 24

enum order { PLAY, JOIN_LATE, COUNT_RESOURCES, QUIT };

/* A seat's account of one round. The director reads the plain fields once the seat is done. */
struct record {
    atomic_int point, phase;
    atomic_bool struck;
    atomic_bool in_windows; /* it may be writing to its peers' windows */
    atomic_uint left_behind;
    atomic_int shrunk[MAX_AGREEMENTS]; /* 1 or -1: its ncclCommShrink after that agreement */
    enum phase struck_in;
    bool joined, finished, given_up_on;
    int results, agreements, errors;
    unsigned failed[MAX_AGREEMENTS];
    struct seen_error {
        enum phase phase;
        ncclResult_t code;
        bool own_doing; /* it had aborted or revoked by then */
        char text[640];
    } seen[MAX_ERRORS];
};

struct seat {
    sem_t ordered;
    enum order order;
    atomic_bool busy;
    int pid;
    struct record record;
};

struct board {
    struct options options;
    struct script script;
    ncclUniqueId id;
    atomic_bool has_id;
    atomic_int took_us[PHASE_COUNT];
    struct seat seats[MAX_SEATS];
};

extern struct board *board;

static inline unsigned bit(int seat)
{
    return 1U << seat;
}
