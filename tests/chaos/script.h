/* script.h: what a round's seed decides.
 *
 * A round is an init and three lives. A life is some steps on one communicator, which an error cuts
 * short. The first two end with a recovery, needed or not, which makes the next communicator.
 *
 * A seat is a process's place in the run. It has another rank in every communicator. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MAX_SEATS 8
#define LASTING_SEATS 2 /* never killed, so that leaks pile up in them */
#define LIVES 3
#define STEPS 6

/* The points at which a fault can be set off: init, and then each life's steps and recovery. */
#define POINT(life, step) (1 + (life) * (STEPS + 2) + (step))

/* clang-format off */
#define PHASES(X) \
    X(BETWEEN, "between") X(INIT, "init") X(STAGED, "staged") X(WINDOWS, "windows") \
    X(TRANSFER, "send/recv") X(SPLIT, "split") X(REGISTER, "register") X(BARRIER, "barrier") \
    X(SHRINK, "shrink") X(CONSENT, "consent")

/* A pause is a SIGSTOP that is far shorter than the peer timeout, and a stall one of about that
 * length. A freeze lasts until the others have gone on without the rank. */
#define FAULTS(X) \
    X(NONE, "none") X(KILL, "kill") X(ABORT, "abort") X(REVOKE, "revoke") X(PAUSE, "pause") \
    X(STALL, "stall") X(FREEZE, "freeze")
/* clang-format on */

#define ENUMERATOR(name, text) name,
enum phase { PHASES(ENUMERATOR) PHASE_COUNT };
enum fault_kind { FAULTS(ENUMERATOR) FAULT_COUNT };
extern const char *const phase_names[], *const fault_names[];

enum call { ALL_REDUCE, IN_PLACE, ALL_GATHER, REDUCE_SCATTER, ALL_TO_ALL, BROADCAST, REDUCE, RING };

struct options {
    uint64_t seed, rounds, seats, max_bytes;
    uint64_t timeout_ms; /* of peers and of init, in the rounds that need one to pass */
    uint64_t deadline_s, slack, drained, hosts;
};

struct step {
    enum phase phase;
    enum call call;
    size_t count; /* of a whole buffer */
    uint32_t salt;
};

struct life {
    struct step steps[STEPS];
    bool by_consent; /* weft_comm_shrink, and not ncclCommShrink between barriers */
    bool revokes_first, ends_by_abort;
};

struct fault {
    enum fault_kind kind;
    int point;
    int delay_percent; /* of the time that such a call last took; 0: before the call */
    int stop_ms;
};

struct script {
    uint64_t seed;
    int ranks, seats[MAX_SEATS]; /* by rank */
    int maker;                   /* the seat that makes the id */
    bool blocking, small_staging;
    bool short_peer_timeout, short_init_timeout;
    struct life lives[LIVES];
    struct fault faults[MAX_SEATS]; /* by seat */
};

struct script script_make(const struct options *options, uint64_t seed);
