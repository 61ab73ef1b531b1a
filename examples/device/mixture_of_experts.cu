/* mixture_of_experts.cu: dispatch and combine, with one expert on each rank.
 *
 * A token goes to two experts, and their answers are summed. The number of tokens and their routes
 * are data on the GPU, which no launch depends on. So one graph serves every batch.
 *
 * Block b deals with rank b. There is no barrier: a peer's answers show that it is done with this
 * rank's tokens, and its next tokens show that it is done with the answers. */
#include "job.cuh"

constexpr int WIDTH = 96, MOST_TOKENS = 24, CHOICES = 2;
constexpr int ROOM = MOST_TOKENS * CHOICES * WIDTH; /* for what one rank sends to another */

struct Layer {
    const int *token_count;
    ncclSymPtr<float> tokens;  /* [token][WIDTH] */
    ncclSymPtr<float> inbox;   /* [sender][ROOM] */
    ncclSymPtr<int> arrivals;  /* [sender]: how many tokens it has sent */
    ncclSymPtr<float> answers; /* [expert][ROOM] */
    int *answer_at;            /* [token][choice]: where in `answers` */
    float *results;            /* [token][WIDTH] */
};

/* The model, which the host needs for its reference. */
__host__ __device__ int route(float first_value, int choice, int experts)
{
    return ((int)first_value / 7 + choice) % experts;
}

__host__ __device__ float expert(int number, float value)
{
    return (number + 2) * value + 1;
}

__host__ __device__ float weight(int choice)
{
    return (float)(CHOICES - choice);
}

/* For the next signal of that number. */
__device__ void await(const ncclGin &gin, ncclGinSignal_t signal)
{
    if (threadIdx.x == 0)
        gin.increaseSignalShadow(signal, 1);
    gin.waitSignalMeetShadow(ncclCoopCta(), signal);
    gin.flush(ncclCoopCta());
}

__global__ void dispatch(ncclDevComm comm, Layer layer)
{
    const ncclGin gin(comm, 0);
    const ncclTeam world = ncclTeamWorld(comm);
    const int peer = blockIdx.x;
    int sent = 0;
    for (int i = 0; i < *layer.token_count * CHOICES; i++) {
        const ncclSymPtr<float> token = layer.tokens + i / CHOICES * WIDTH;
        if (route(*token.localPtr(), i % CHOICES, comm.nRanks) != peer)
            continue;
        gin.put(world, peer, layer.inbox + comm.rank * ROOM + sent * WIDTH, token, WIDTH,
                ncclGin_None(), ncclGin_None(), ncclCoopCta());
        if (threadIdx.x == 0)
            layer.answer_at[i] = peer * ROOM + sent * WIDTH;
        sent++;
    }
    /* One signal covers all those puts. It is sent even for no token, since the peer cannot know.
     */
    gin.putValue(world, peer, layer.arrivals + comm.rank, sent,
                 ncclGin_SignalInc{ (ncclGinSignal_t)comm.rank }, ncclCoopCta());
    await(gin, peer);
}

__global__ void apply_expert(int number, Layer layer)
{
    float *values = layer.inbox.localPtr() + blockIdx.x * ROOM;
    for (int i = threadIdx.x; i < layer.arrivals.localPtr()[blockIdx.x] * WIDTH; i += blockDim.x)
        values[i] = expert(number, values[i]);
}

/* The answers go back in the order in which the tokens came, so one put takes them all. */
__global__ void combine(ncclDevComm comm, Layer layer)
{
    const ncclGin gin(comm, 0);
    const int peer = blockIdx.x;
    gin.put(ncclTeamWorld(comm), peer, layer.answers + comm.rank * ROOM, layer.inbox + peer * ROOM,
            (size_t)layer.arrivals.localPtr()[peer] * WIDTH,
            ncclGin_SignalInc{ (ncclGinSignal_t)(comm.nRanks + comm.rank) }, ncclGin_None(),
            ncclCoopCta());
    await(gin, comm.nRanks + peer);
}

__global__ void sum_answers(Layer layer)
{
    for (int i = threadIdx.x; i < *layer.token_count * WIDTH; i += blockDim.x) {
        const int *at = layer.answer_at + i / WIDTH * CHOICES;
        float sum = 0;
        for (int choice = 0; choice < CHOICES; choice++)
            sum += weight(choice) * layer.answers.localPtr()[at[choice] + i % WIDTH];
        layer.results[i] = sum;
    }
}

/* From none to the most. */
static int count_tokens(int round, int rank)
{
    return (round + 2 * rank + 1) % 5 * MOST_TOKENS / 4;
}

int main()
{
    Job job;
    ncclDevCommRequirements wanted = {};
    wanted.ginSignalCount = 2 * job.ranks; /* for each rank's tokens, and for its answers */
    job.create_device(wanted);
    const Buffer<int> count = job.buffer<int>(1);
    const Buffer<float> tokens = job.buffer<float>(MOST_TOKENS * WIDTH);
    const Buffer<float> results = job.buffer<float>(MOST_TOKENS * WIDTH);
    const Layer layer = { count.start,
                          tokens.place,
                          job.buffer<float>(job.ranks * ROOM).place,
                          job.buffer<int>(job.ranks).place,
                          job.buffer<float>(job.ranks * ROOM).place,
                          job.buffer<int>(MOST_TOKENS * CHOICES).start,
                          results.start };

    const auto prepare = [&](int round) {
        job.fill(count, [&](size_t) { return count_tokens(round, job.rank); });
        job.fill(tokens, [&](size_t i) { return sample(round, job.rank, i); });
    };
    const auto launch = [&] {
        dispatch<<<job.ranks, THREADS, 0, job.stream>>>(job.device, layer);
        apply_expert<<<job.ranks, THREADS, 0, job.stream>>>(job.rank, layer);
        combine<<<job.ranks, THREADS, 0, job.stream>>>(job.device, layer);
        sum_answers<<<1, THREADS, 0, job.stream>>>(layer);
    };
    const auto check = [&](int round) {
        job.expect(results, count_tokens(round, job.rank) * WIDTH, [&](size_t i) {
            const float first = sample(round, job.rank, i - i % WIDTH);
            float sum = 0;
            for (int choice = 0; choice < CHOICES; choice++)
                sum += weight(choice) *
                       expert(route(first, choice, job.ranks), sample(round, job.rank, i));
            return sum;
        });
    };
    job.run(prepare, launch, check);
    return 0;
}
