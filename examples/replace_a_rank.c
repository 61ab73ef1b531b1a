/* replace_a_rank.c: a job loses a rank, takes in a new process, and goes on at full size.
 *
 * The survivors shrink their communicator, and grow the result. Here one of them starts the new
 * process and pipes it what it needs; on a cluster, that is the scheduler's part. */
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "example.h"

#define STEPS 10
#define DOOMED_RANK 1
#define FATAL_STEP 4

#ifndef _GNU_SOURCE
extern char **environ;
#endif

/* The id holds a secret, so it does not go on a command line. */
struct ticket {
    ncclUniqueId id;
    int rank, ranks, device;
};

struct progress {
    float step, total;
};

static ncclComm_t comm;
static int rank, ranks;
static cudaStream_t stream;
static float *buffer;
static pid_t newcomer;

static void adopt(ncclComm_t next)
{
    CHECK(ncclCommDestroy(comm));
    comm = next;
    CHECK(ncclCommUserRank(comm, &rank));
    CHECK(ncclCommCount(comm, &ranks));
}

static void start_newcomer(char *program, const struct ticket *ticket)
{
    posix_spawn_file_actions_t actions;
    int ends[2];
    require(pipe(ends) == 0 && write(ends[1], ticket, sizeof *ticket) == sizeof *ticket, "pipe");
    close(ends[1]);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
    char *words[] = { program, "newcomer", NULL };
    require(posix_spawnp(&newcomer, program, &actions, NULL, words, environ) == 0, "posix_spawn");
    posix_spawn_file_actions_destroy(&actions);
    close(ends[0]);
}

/* The survivors keep their order and close the gap, so the newcomer gets the last rank. */
static void replace_lost_rank(char *program)
{
    int full_size = ranks, lost, count;
    ncclComm_t next;
    CHECK(weft_comm_shrink(comm, &next, NULL));
    CHECK(weft_comm_failed_ranks(comm, &lost, 1, &count));
    require(count == 1, "this example, which replaces one rank at a time,");
    adopt(next);
    if (rank == 0) {
        struct ticket ticket = { .rank = ranks, .ranks = full_size, .device = device_of(lost) };
        printf("rank %d is lost, and %d are left\n", lost, ranks);
        CHECK(ncclCommGetUniqueId(comm, &ticket.id));
        start_newcomer(program, &ticket);
    }
    CHECK(ncclCommGrow(comm, full_size, NULL, -1, &next, NULL));
    adopt(next);
}

static ncclComm_t join_as_newcomer(void)
{
    struct ticket ticket;
    ncclComm_t grown;
    require(fread(&ticket, sizeof ticket, 1, stdin) == 1, "reading the ticket");
    use_device(ticket.device);
    CHECK(ncclCommGrow(NULL, ticket.ranks, &ticket.id, ticket.rank, &grown, NULL));
    return grown;
}

/* The newcomer knows nothing, and survivors may be a step apart. All go on from where rank 0 is. */
static void catch_up(struct progress *progress)
{
    copy(buffer, progress, sizeof *progress, stream);
    CHECK(ncclBroadcast(buffer, buffer, sizeof *progress, ncclUint8, 0, comm, stream));
    CHECK(wait_for(comm, stream));
    copy(progress, buffer, sizeof *progress, stream);
}

/* False if a rank has failed. */
static bool take_step(struct progress *progress)
{
    fill(buffer, 1, (float)rank + 1, stream);
    if (ncclAllReduce(buffer, buffer, 1, ncclFloat, ncclSum, comm, stream) != ncclSuccess ||
        wait_for(comm, stream) != ncclSuccess)
        return false;
    progress->total += read_one(buffer, stream);
    progress->step++;
    return true;
}

int main(int argc, char **argv)
{
    struct progress progress = { 0 };
    bool is_new = argc > 1;
    ncclComm_t first;
    find_gpus();
    if (is_new)
        first = join_as_newcomer();
    else
        CHECK(weft_comm_init_from_env(&first));
    adopt(first);
    stream = create_stream();
    CHECK(ncclMemAlloc((void **)&buffer, sizeof progress));
    catch_up(&progress);

    bool doomed = !is_new && rank == DOOMED_RANK;
    while (progress.step < STEPS) {
        if (doomed && progress.step == FATAL_STEP)
            raise(SIGKILL);
        if (take_step(&progress))
            continue;
        replace_lost_rank(argv[0]);
        catch_up(&progress);
    }
    printf("rank %d of %d%s: the total is %g\n", rank, ranks, is_new ? " (new)" : "",
           progress.total);

    CHECK(ncclCommDestroy(comm));
    CHECK(ncclMemFree(buffer));
    int status = 0;
    require(!newcomer || (waitpid(newcomer, &status, 0) == newcomer && status == 0),
            "the newcomer");
    return 0;
}
