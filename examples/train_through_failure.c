/* Fits a line by data-parallel gradient descent, and goes on when ranks are killed.
 *
 *     cc train_through_failure.c -o train_through_failure \
 *         -I PREFIX/include/weft -L PREFIX/lib/weft -lnccl -ldl
 *     weft run -n 4 --keep-going ./train_through_failure 0 20 2 45
 *
 * Each pair of arguments has a rank kill itself at a step. The survivors share out the samples
 * anew, and so arrive at the weights that an undisturbed job would. */
#include <dlfcn.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <weft.h>

#define SAMPLES 1000
#define STEPS 100
#define LEARNING_RATE 0.1

struct line {
    double slope, offset;
};

static ncclComm_t comm;
static int rank, ranks;
static double *buffer; /* two numbers that the communicator's device can reach */

/* The driver is opened by name only so that this builds without a CUDA toolkit. */
static int (*cuMemHostAlloc)(void **, size_t, unsigned);
static int (*cuStreamQuery)(cudaStream_t);
#define CUDA_ERROR_NOT_READY 600

static void require(bool good, const char *what)
{
    if (good)
        return;
    fprintf(stderr, "cannot %s. %s\n", what, ncclGetLastError(NULL));
    exit(1);
}

static void allocate_buffer(void)
{
    static double on_host[2];
    int on_gpu;
    require(weft_comm_on_gpu(comm, &on_gpu) == ncclSuccess, "find the device");
    buffer = on_host;
    if (!on_gpu)
        return;
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    *(void **)&cuMemHostAlloc = dlsym(driver, "cuMemHostAlloc");
    *(void **)&cuStreamQuery = dlsym(driver, "cuStreamQuery");
    require(cuMemHostAlloc((void **)&buffer, sizeof on_host, 0) == 0, "pin memory");
}

/* False if a rank has failed. A kernel that fails holds its stream until the shrink, so this polls
 * for errors and does not just wait for the stream. */
static bool reduce_buffer(ncclRedOp_t op)
{
    ncclResult_t result = ncclAllReduce(buffer, buffer, 2, ncclDouble, op, comm, NULL);
    for (int state; result == ncclSuccess && cuStreamQuery && (state = cuStreamQuery(NULL));) {
        require(state == CUDA_ERROR_NOT_READY, "use the GPU");
        ncclCommGetAsyncError(comm, &result);
    }
    return result == ncclSuccess;
}

static void adopt(ncclComm_t next)
{
    comm = next;
    ncclCommUserRank(comm, &rank);
    ncclCommCount(comm, &ranks);
}

/* A rank can die after giving its part to some peers only. Those finish the step and the others do
 * not, so the survivors go back to the lowest step among them, which is at most one behind. */
static int recover(int step)
{
    do {
        ncclComm_t survivors;
        require(weft_comm_shrink(comm, &survivors, NULL) == ncclSuccess, "shrink");
        ncclCommDestroy(comm);
        adopt(survivors);
        buffer[0] = step;
    } while (!reduce_buffer(ncclMin));
    return (int)buffer[0];
}

static bool take_step(struct line from, struct line *to)
{
    buffer[0] = buffer[1] = 0;
    for (int i = rank; i < SAMPLES; i += ranks) {
        double x = 2.0 * i / SAMPLES - 1, y = 3 * x + 2 + (i % 7 - 3) / 10.0;
        double error = from.slope * x + from.offset - y;
        buffer[0] += error * x / SAMPLES;
        buffer[1] += error / SAMPLES;
    }
    if (!reduce_buffer(ncclSum))
        return false;
    to->slope = from.slope - LEARNING_RATE * buffer[0];
    to->offset = from.offset - LEARNING_RATE * buffer[1];
    return true;
}

int main(int argc, char **argv)
{
    ncclComm_t world;
    require(weft_comm_init_from_env(&world) == ncclSuccess, "join the job");
    adopt(world);
    allocate_buffer();

    long last_step = -1;
    for (int i = 1; i + 1 < argc; i += 2)
        if (strtol(argv[i], NULL, 10) == rank)
            last_step = strtol(argv[i + 1], NULL, 10);

    struct line lines[2] = { 0 }; /* before the even steps, and before the odd ones */
    for (int step = 0; step < STEPS;) {
        if (step == last_step)
            raise(SIGKILL);
        step = take_step(lines[step % 2], &lines[(step + 1) % 2]) ? step + 1 : recover(step);
    }
    printf("rank %d of %d: y = %.12f x + %.12f\n", rank, ranks, lines[STEPS % 2].slope,
           lines[STEPS % 2].offset);
    ncclCommDestroy(comm);
    return 0;
}
