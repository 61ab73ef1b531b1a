/* client.h: a program that uses Weft on several GPUs of the stub driver.
 *
 * It reads and writes device memory directly, which only the stub allows. */
#pragma once
#include <cuda.h>
#include <nccl.h>
#include <stdbool.h>

#include "control.h"

#define MAX_RANKS 8
#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))

/* check.c */

__attribute__((format(printf, 1, 2))) _Noreturn void fail(const char *format, ...);
void check_cuda(CUresult code, const char *call);
void check_nccl(ncclResult_t result, const char *call);
void check_no_shared_memory_is_left(void);
void thread_state_note(void);
ncclResult_t thread_state_check(ncclResult_t result, const char *call);

#define CHECK(condition) ((condition) ? (void)0 : fail("%s is false", #condition))
#define CU(call) check_cuda(call, #call)
/* Gives a call's result, and fails if it changed the thread's contexts or its capture mode. */
#define ATTEMPT(call) (thread_state_note(), thread_state_check(call, #call))
#define NCCL(call) check_nccl(ATTEMPT(call), #call)

/* crew.c */

struct rank {
    int number, device;
    CUcontext context;
    CUstream streams[3];
    ncclComm_t comm;
    float *buffers[3];
    bool shareable; /* the buffers are from ncclMemAlloc */
    ncclWindow_t windows[3];
    CUgraphExec graphs[2];
};

/* The ranks that one thread drives. */
struct team {
    struct rank ranks[MAX_RANKS];
    int count;
    int world; /* the ranks of the job */
    int ranks_in_process;
};

#define EACH_RANK(rank, team) \
    for (struct rank *rank = (team)->ranks; rank < (team)->ranks + (team)->count; rank++)

/* Runs `scenario` once for each team, in new processes. Fails if one of them does. In a
 * bare run, the client leaves the driver untouched: the ranks have no contexts or streams. `hosts`
 * has a character for each rank. */
void crew_run(const char *layout, const char *hosts, void (*scenario)(struct team *), bool bare);

/* Collective over the teams, and a barrier. */
int crew_sum(int value);
/* Collective. Gives each rank its communicator; returns the first error. */
ncclResult_t crew_init(struct team *team);

/* traffic.c */

enum kind { ALL_REDUCE, ALL_GATHER, REDUCE_SCATTER, BROADCAST, ALL_TO_ALL, SEND_RECV, KINDS };

#define MAX_COUNT 70001 /* for each pair of ranks */

/* From buffer `from` to the next one. */
struct call {
    enum kind kind;
    size_t count;
    int from, stream;
};

void buffers_create(struct team *team, bool shareable);
void buffers_destroy(struct team *team);
/* Collective. Registers those of the first buffers that are no windows yet. Returns the first
 * error. */
ncclResult_t windows_register(struct team *team, int buffers);
void windows_deregister(struct team *team);

/* Collective. Each returns the first error. */
ncclResult_t team_suspend(struct team *team);
ncclResult_t team_resume(struct team *team);

/* The inputs depend on `seed`, so that an earlier result never passes. */
void call_prepare(struct team *team, struct call call, int seed);
void call_issue(struct team *team, struct call call);
/* Waits for the call's stream. With `times` above 1, the all-reduce has been applied repeatedly. */
void call_verify(struct team *team, struct call call, int seed, int times);
void call_run(struct team *team, struct call call);

/* Each rank's graph `index`, on stream `stream`. */
void graphs_begin(struct team *team, int stream);
void graphs_end(struct team *team, int stream, int index);
void graphs_launch(struct team *team, int stream, int index);
void graphs_destroy(struct team *team);

/* The scenarios, by file. */

void run_collectives(struct team *team);
void run_windows(struct team *team);
void run_split(struct team *team);

void run_first_use_in_capture(struct team *team);
void run_order(struct team *team);
void run_sleep(struct team *team);

void run_destroy(struct team *team);
void run_abort(struct team *team);
void run_init(struct team *team);
void run_destroy_in_replay(struct team *team);
void run_reset(struct team *team);
void run_abort_in_deregister(struct team *team);
void run_shrink_behind_the_driver(struct team *team);
void run_destroy_under_status(struct team *team);
void run_deregister_under_graph(struct team *team);
void run_destroy_beside_other_work(struct team *team);
void run_cycles(struct team *team);

void run_failing_init(struct team *team);
void run_failing_window(struct team *team);
void run_failing_suspend(struct team *team);
void run_failing_resume(struct team *team);

void run_multicast_calls(struct team *team);
void run_multicast_windows(struct team *team);
void run_multicast_crowd(struct team *team);
void run_multicast_mismatch(struct team *team);
void run_multicast_stuck(struct team *team);

/* Collective. What a graph or a kernel still needed when its communicator ended is freed by a later
 * call. */
void await_deferred_frees(struct team *team);

/* Destroys the communicators, and frees all that the ranks hold but their streams. */
void team_finish(struct team *team);

/* Which driver call of the last rank fails, and, once a run is over, whether there was one. */
struct fault {
    long nth;
    bool injected;
};
extern struct fault *fault;
