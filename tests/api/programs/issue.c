/* programs/issue.c: turning a batch into NCCL calls, grouped and ordered as each rank likes. */
#include "programs/player.h"
#include "rig/check.h"

/* Which of a call's halves to issue. A collective counts as a send. */
enum { SENDS = 1, RECEIVES = 2, BOTH = 3 };

struct issuer {
    const struct player *player;
    const struct program *program;
    const struct batch *batch;
    bool capturing;
};

/* A choice of this rank's own, about call `index` or (with -1) about the whole batch. */
static uint64_t own_choice(const struct issuer *issuer, int index)
{
    return mix(mix(issuer->batch->key, (uint64_t)issuer->player->rank), (uint64_t)index);
}

static cudaStream_t choose_stream(const struct issuer *issuer, int index)
{
    bool many = own_choice(issuer, -1) >> 8 & 1;
    int stream = (int)(own_choice(issuer, many ? index : -1) >> 16 & 0xff);
    return stream_of(issuer->player->rank, issuer->capturing ? 0 : stream);
}

static void *pointer_to(const struct issuer *issuer, struct span span, int index)
{
    bool needed = span.used && span.bytes > 0;
    if (!needed && own_choice(issuer, index) >> 9 & 1)
        return NULL;
    return issuer->player->memory[span.arena] + span.offset;
}

static ncclResult_t call_collective(const struct call *call, const void *in, void *out,
                                    ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream)
{
    switch (call->kind) {
    case ALL_REDUCE:
        return ncclAllReduce(in, out, call->count, call->type, op, comm, stream);
    case REDUCE:
        return ncclReduce(in, out, call->count, call->type, op, call->root, comm, stream);
    case REDUCE_SCATTER:
        return ncclReduceScatter(in, out, call->count, call->type, op, comm, stream);
    case BROADCAST:
        return ncclBroadcast(in, out, call->count, call->type, call->root, comm, stream);
    case BCAST:
        return ncclBcast(out, call->count, call->type, call->root, comm, stream);
    case ALL_GATHER:
        return ncclAllGather(in, out, call->count, call->type, comm, stream);
    case ALL_TO_ALL:
        return ncclAlltoAll(in, out, call->count, call->type, comm, stream);
    case GATHER:
        return ncclGather(in, out, call->count, call->type, call->root, comm, stream);
    default:
        return ncclScatter(in, out, call->count, call->type, call->root, comm, stream);
    }
}

static void issue_collective(const struct player *player, const struct call *call, const void *in,
                             void *out, cudaStream_t stream)
{
    if (!call_reduces(call) || call->op < PREMUL_HOST) {
        OK(call_collective(call, in, out, (ncclRedOp_t)call->op, player->comm, stream));
        return;
    }
    ncclRedOp_t op;
    uint64_t scalar = call_scalar(call, 0, player->rank);
    bool on_host = call->op == PREMUL_HOST;
    OK(ncclRedOpCreatePreMulSum(
        &op, on_host ? (char *)&scalar : player->memory[PLAIN] + call->scalar, call->type,
        on_host ? ncclScalarHostImmediate : ncclScalarDevice, player->comm));
    scalar = ~scalar; /* The library has taken its copy. */
    OK(call_collective(call, in, out, op, player->comm, stream));
    OK(ncclRedOpDestroy(op, player->comm));
}

static void issue_call(const struct issuer *issuer, int index, int halves)
{
    const struct player *player = issuer->player;
    const struct call *call = &issuer->program->calls[index];
    struct span input = call_input(call, player->rank, issuer->program->ranks);
    struct span output = call_output(call, player->rank, issuer->program->ranks);
    void *in = pointer_to(issuer, input, index), *out = pointer_to(issuer, output, index);
    cudaStream_t stream = choose_stream(issuer, index);
    if (call->kind != TRANSFER) {
        if (halves & SENDS)
            issue_collective(player, call, in, out, stream);
        return;
    }
    if (input.used && halves & SENDS)
        OK(ncclSend(in, call->count, call->type, call->receiver, player->comm, stream));
    if (output.used && halves & RECEIVES)
        OK(ncclRecv(out, call->count, call->type, call->root, player->comm, stream));
}

/* Inside a group: in program order, or with all the receives first or last. */
static void issue_range(const struct issuer *issuer, int first, int end)
{
    int leading = 1 + (int)((own_choice(issuer, first) >> 32) % BOTH);
    for (int index = first; index < end; index++)
        issue_call(issuer, index, leading);
    for (int index = first; leading != BOTH && index < end; index++)
        issue_call(issuer, index, BOTH & ~leading);
}

static void issue_cut(const struct issuer *issuer)
{
    int last = issuer->batch->first + issuer->batch->count;
    for (int first = issuer->batch->first, end; first < last; first = end) {
        end = first + 1;
        while (end < last && own_choice(issuer, end) & 1)
            end++;
        const struct call *call = &issuer->program->calls[first];
        bool grouped = end > first + 1 || call->root == call->receiver;
        if (grouped)
            OK(ncclGroupStart());
        issue_range(issuer, first, end);
        if (grouped)
            OK(ncclGroupEnd());
    }
}

void players_issue(struct player *players, int count, const struct program *program,
                   const struct batch *batch, bool capturing)
{
    /* A thread that drives several ranks must put them in one group; their own then nest in it. */
    bool grouped = count > 1 || !batch->cut;
    if (grouped)
        OK(ncclGroupStart());
    for (int i = 0; i < count; i++) {
        const struct player *player = &players[(batch->key + (uint64_t)i) % (uint64_t)count];
        struct issuer issuer = { player, program, batch, capturing };
        if (batch->cut)
            issue_cut(&issuer);
        else
            issue_range(&issuer, batch->first, batch->first + batch->count);
    }
    if (grouped)
        OK(ncclGroupEnd());
}
