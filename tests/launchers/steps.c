/* launchers/steps.c: a rank that takes the steps of its command line, and then says "ok".
 *
 *   nccl, shmem    joins the job through that library, and checks a sum
 *   group          the same for two communicators in one group
 *   pair           is both ranks of a communicator of its own, rank 1 first
 *   mpi, mpi-end   MPI_Init and a sum; another sum and MPI_Finalize (only if built with MPI)
 *   exit N         shmem_global_exit
 *   lose-2         rank 2 is killed, and the others go on with a smaller communicator
 */
#include <shmem.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weft.h>

#ifdef WITH_MPI
#include <mpi.h>
#endif

static ncclComm_t latest;
static int rank = -1, ranks;

static void require(int good, const char *step)
{
    if (good)
        return;
    printf("%s failed: %s\n", step, ncclGetLastError(NULL));
    exit(1);
}

/* All libraries must number the ranks alike. */
static void note(int own, int count, int sum)
{
    require(sum == count * (count - 1) / 2, "a sum");
    require(rank < 0 || (own == rank && count == ranks), "numbering");
    rank = own;
    ranks = count;
}

static void sum_on(ncclComm_t comm)
{
    int own = 0, count = 0, sum = 0;
    require(!ncclCommUserRank(comm, &own) && !ncclCommCount(comm, &count) &&
                !ncclAllReduce(&own, &sum, 1, ncclInt, ncclSum, comm, NULL),
            "an all-reduce");
    note(own, count, sum);
    if (latest)
        ncclCommDestroy(latest);
    latest = comm;
}

static void use_nccl(int count)
{
    ncclComm_t comms[2];
    require(count == 1 || !ncclGroupStart(), "a group");
    for (int i = 0; i < count; i++)
        require(!weft_comm_init_from_env(&comms[i]), "init");
    require(count == 1 || !ncclGroupEnd(), "a group");
    for (int i = 0; i < count; i++)
        sum_on(comms[i]);
}

static void use_pair(void)
{
    ncclComm_t comms[2];
    ncclUniqueId id;
    require(!ncclGetUniqueId(&id) && !ncclGroupStart() && !ncclCommInitRank(&comms[1], 2, id, 1) &&
                !ncclCommInitRank(&comms[0], 2, id, 0) && !ncclGroupEnd() &&
                !ncclCommDestroy(comms[0]) && !ncclCommDestroy(comms[1]),
            "a pair");
}

static void use_shmem(void)
{
    static int own, sum;
    shmem_init();
    own = shmem_my_pe();
    shmem_int_sum_reduce(SHMEM_TEAM_WORLD, &sum, &own, 1);
    note(own, shmem_n_pes(), sum);
    shmem_finalize();
}

static void lose(int victim)
{
    ncclComm_t child;
    int value = 0;
    for (int peer = 0; rank == victim && peer < ranks; peer++)
        require(peer == rank || !ncclRecv(&value, 1, ncclInt, peer, latest, NULL), "a receive");
    if (rank == victim)
        raise(SIGKILL);
    require(!ncclSend(&value, 1, ncclInt, victim, latest, NULL), "a send");
    require(ncclAllReduce(&value, &value, 1, ncclInt, ncclSum, latest, NULL) == ncclRemoteError &&
                !weft_comm_shrink(latest, &child, NULL),
            "a shrink");
    rank = -1;
    sum_on(child);
}

static void use_mpi(int last)
{
#ifdef WITH_MPI
    int own, count, sum;
    if (!last)
        MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &own);
    MPI_Comm_size(MPI_COMM_WORLD, &count);
    MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    note(own, count, sum);
    if (last)
        MPI_Finalize();
#else
    require(0, last ? "mpi-end" : "mpi");
#endif
}

int main(int argc, char **argv)
{
    char host[64] = "";
    for (int i = 1; i < argc; i++) {
        const char *step = argv[i];
        if (strcmp(step, "nccl") == 0 || strcmp(step, "group") == 0)
            use_nccl(*step == 'g' ? 2 : 1);
        else if (strcmp(step, "pair") == 0)
            use_pair();
        else if (strcmp(step, "shmem") == 0)
            use_shmem();
        else if (strncmp(step, "mpi", 3) == 0)
            use_mpi(step[3]);
        else if (strcmp(step, "lose-2") == 0)
            lose(2);
        else if (strcmp(step, "exit") == 0)
            shmem_init(), shmem_global_exit((int)strtol(argv[i + 1], NULL, 10));
        else
            require(0, step);
    }
    if (latest)
        ncclCommDestroy(latest);
    gethostname(host, sizeof host - 1);
    printf("ok %d of %d on %s\n", rank, ranks, host);
    return 0;
}
