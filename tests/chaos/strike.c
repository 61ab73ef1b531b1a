/* strike.c: a victim brings its fault on itself, mostly from a second thread. */
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "rank.h"

#define LONGEST_DELAY_US 200000

static struct fault fault;
static bool armed, has_thread;
static pthread_t thread;
static int delay_us;
static _Atomic(ncclComm_t) target, revoked;
static atomic_bool aborted;
static pthread_mutex_t revoke_lock = PTHREAD_MUTEX_INITIALIZER;

static void revoke_target(void)
{
    strike_hold_revoke();
    ncclComm_t comm = target;
    revoked = comm;
    strike_allow_revoke();
    /* It is refused during init, a second time, and once the communicator has gone. */
    ncclResult_t result = ncclCommRevoke(comm, NCCL_REVOKE_DEFAULT);
    CHECK(result != ncclInternalError && result != ncclUnhandledCudaError);
}

static void *strike(void *unused)
{
    if (delay_us > 0)
        usleep((useconds_t)delay_us);
    my_record->struck_in = my_record->phase;
    my_record->struck = true;
    if (fault.kind == ABORT) {
        aborted = true;
        ncclResult_t result = ncclCommAbort(target);
        CHECK(result == ncclSuccess || result == ncclInvalidArgument);
    } else if (fault.kind == REVOKE) {
        revoke_target();
    } else {
        kill(getpid(), fault.kind == KILL ? SIGKILL : SIGSTOP);
    }
    return unused;
}

void strike_prepare(void)
{
    fault = board->script.faults[my_seat];
    armed = fault.kind != NONE;
    aborted = false;
    revoked = NULL;
}

void strike_pass(enum phase phase)
{
    if (!armed || my_record->point < fault.point)
        return;
    armed = false;
    int took_us = board->took_us[phase];
    delay_us =
        (took_us < LONGEST_DELAY_US ? took_us : LONGEST_DELAY_US) * fault.delay_percent / 100;
    has_thread = fault.delay_percent > 0;
    if (has_thread)
        CHECK_EQUAL(pthread_create(&thread, NULL, strike, NULL), 0);
    else
        strike(NULL);
}

void strike_finish(void)
{
    if (has_thread)
        pthread_join(thread, NULL);
    has_thread = false;
}

void strike_aim(ncclComm_t comm)
{
    target = comm;
}

bool strike_has_aborted(void)
{
    return aborted;
}

bool strike_has_cancelled(void)
{
    return aborted || (revoked && revoked == target);
}

void strike_hold_revoke(void)
{
    pthread_mutex_lock(&revoke_lock);
}

void strike_allow_revoke(void)
{
    pthread_mutex_unlock(&revoke_lock);
}
