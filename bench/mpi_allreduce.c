/* mpi_allreduce.c: times MPI's float all-reduce by the method of `weft bench`, and prints the same
 * JSON. against_mpi.py builds it once for each MPI.
 *
 * Usage: mpi_allreduce BATCHES BATCH_MS BYTES... */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PAGE_BYTES 4096
#define PERIOD 4093
#define MAX_BATCHES 1000
#define MOST_CALLS 10000000

struct trial {
    int rank, ranks, count;
    float *send, *recv;
    long calls; /* in a batch */
};

static void call(const struct trial *trial)
{
    MPI_Allreduce(trial->send, trial->recv, trial->count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

static double largest(double value)
{
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return value;
}

static double time_batch(const struct trial *trial)
{
    MPI_Barrier(MPI_COMM_WORLD);
    call(trial);
    double start = MPI_Wtime();
    for (long i = 0; i < trial->calls; i++)
        call(trial);
    return largest(MPI_Wtime() - start);
}

static void choose_calls(struct trial *trial, double goal)
{
    trial->calls = 1;
    for (int long_enough = 0; long_enough < 2 && trial->calls < MOST_CALLS;) {
        double seconds = time_batch(trial);
        long_enough = seconds >= goal / 2 ? long_enough + 1 : 0;
        if (!long_enough)
            trial->calls *= seconds * 16 < goal ? 16 : (long)(goal / seconds);
    }
}

static int compare(const void *a, const void *b)
{
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

static double median_seconds(const struct trial *trial, int batches)
{
    double seconds[MAX_BATCHES];
    for (int i = 0; i < batches; i++)
        seconds[i] = time_batch(trial) / (double)trial->calls;
    qsort(seconds, (size_t)batches, sizeof *seconds, compare);
    return (seconds[(batches - 1) / 2] + seconds[batches / 2]) / 2;
}

static float value(int rank, int position)
{
    return (float)(1 + (position % PERIOD + 31 * rank) % PERIOD);
}

static void prepare(const struct trial *trial)
{
    for (int i = 0; i < trial->count; i++)
        trial->send[i] = value(trial->rank, i);
    memset(trial->recv, 0xff, (size_t)trial->count * sizeof(float));
}

static bool correct_everywhere(const struct trial *trial)
{
    bool wrong = false;
    for (int i = 0; i < trial->count; i++) {
        float sum = 0;
        for (int rank = 0; rank < trial->ranks; rank++)
            sum += value(rank, i);
        wrong |= trial->recv[i] != sum;
    }
    return largest(wrong) == 0;
}

static _Noreturn void fail(const char *message)
{
    fprintf(stderr, "mpi_allreduce: %s\n", message);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    exit(EXIT_FAILURE);
}

static long argument(const char *text, long low, long high)
{
    char *end;
    long number = text ? strtol(text, &end, 10) : 0;
    if (!text || *end || number < low || number > high)
        fail("usage: mpi_allreduce BATCHES BATCH_MS BYTES...");
    return number;
}

static bool measure(struct trial *trial, size_t bytes, int batches, double goal, const char *comma)
{
    size_t room = (bytes + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
    trial->count = (int)(bytes / sizeof(float));
    trial->send = aligned_alloc(PAGE_BYTES, room);
    trial->recv = aligned_alloc(PAGE_BYTES, room);
    if (!trial->send || !trial->recv)
        fail("out of memory");
    prepare(trial);
    choose_calls(trial, goal);
    double seconds = median_seconds(trial, batches);
    bool correct = correct_everywhere(trial);
    if (trial->rank == 0)
        printf("{\"buffers\": \"plain\", \"bytes\": %zu, \"time_us\": %.9g, \"correct\": %s}%s\n",
               bytes, seconds * 1e6, correct ? "true" : "false", comma);
    free(trial->send);
    free(trial->recv);
    return correct;
}

int main(int argc, char **argv)
{
    struct trial trial;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &trial.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &trial.ranks);
    int batches = (int)argument(argv[1], 1, MAX_BATCHES);
    double goal = (double)argument(argv[2], 0, 60000) / 1e3;
    bool ok = true;
    if (trial.rank == 0)
        printf("{\"ranks\": %d, \"results\": [\n", trial.ranks);
    for (int i = 3; i < argc; i++)
        ok &= measure(&trial, (size_t)argument(argv[i], sizeof(float), 1L << 32), batches, goal,
                      i + 1 < argc ? "," : "");
    if (trial.rank == 0)
        printf("], \"ok\": %s}\n", ok ? "true" : "false");
    MPI_Finalize();
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
