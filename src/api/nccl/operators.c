/* api/nccl/operators.c: the operators that programs create. */
#include <string.h>

#include "api/nccl/api.h"

static struct wf_premul *find(const struct wf_comm *comm, int op, struct wf_error *err)
{
    for (size_t i = 0; i < comm->premuls.count; i++)
        if (comm->premuls.items[i].handle == op)
            return &comm->premuls.items[i];
    wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL,
            "op is %d; allowed: a live handle from ncclRedOpCreatePreMulSum on this communicator, "
            "or in a reduction 0 to %d",
            op, ncclNumOps - 1);
    return NULL;
}

enum wf_cause wf_nccl_resolve_operator(const struct wf_comm *comm, int op, struct wf_call *call,
                                       struct wf_error *err)
{
    const struct wf_premul *premul = find(comm, op, err);
    if (!premul)
        return WF_ARGUMENT;
    if (premul->type != call->signature.type)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, "create one operator for each type",
                       "op %d was created for %s, but the datatype is %s", op,
                       wf_type_name(premul->type), wf_type_name(call->signature.type));
    call->signature.op = WF_PREMUL;
    call->scalar = premul->bits;
    call->scalar_at = premul->scalar_at;
    return WF_OK;
}

/* Handles are numbered across the process, so that one of another communicator is refused. */
static int next_handle(void)
{
    static atomic_uint made;
    unsigned number = atomic_fetch_add_explicit(&made, 1, memory_order_relaxed);
    return ncclNumOps + (int)(number % (unsigned)(ncclMaxRedOp - ncclNumOps));
}

static enum wf_cause create(struct wf_comm *comm, ncclRedOp_t *op, const void *scalar, int type,
                            int residence, struct wf_error *err)
{
    WF_TRY(wf_comm_check_settled(comm, err));
    WF_TRY(wf_nccl_require(op, "op", err));
    WF_TRY(wf_nccl_require(scalar, "scalar", err));
    WF_TRY(wf_nccl_require_range(type, "datatype", 0, WF_TYPE_COUNT - 1, err));
    WF_TRY(wf_nccl_require_range(residence, "residence", ncclScalarDevice, ncclScalarHostImmediate,
                                 err));
    if (!WF_ARRAY_RESERVE(comm->premuls, 1))
        return wf_fail_memory(err, "an operator");
    struct wf_premul premul = { .handle = next_handle(), .type = (enum wf_type)type };
    if (residence == ncclScalarDevice)
        premul.scalar_at = scalar;
    else
        memcpy(&premul.bits, scalar, wf_type_bytes(premul.type));
    comm->premuls.items[comm->premuls.count++] = premul;
    *op = (ncclRedOp_t)premul.handle;
    return WF_OK;
}

WF_NCCL(ncclResult_t, ncclRedOpCreatePreMulSum,
        (ncclRedOp_t * op, void *scalar, ncclDataType_t type, ncclScalarResidence_t residence,
         ncclComm_t comm))
{
    struct wf_error err;
    struct wf_comm *held;
    enum wf_cause cause = wf_comm_acquire(comm, &held, &err);
    if (cause == WF_OK) {
        cause = create(held, op, scalar, (int)type, (int)residence, &err);
        wf_comm_release(held);
    }
    return wf_nccl_report("ncclRedOpCreatePreMulSum", cause, &err);
}

WF_NCCL(ncclResult_t, ncclRedOpDestroy, (ncclRedOp_t op, ncclComm_t comm))
{
    struct wf_error err;
    struct wf_comm *held;
    enum wf_cause cause = wf_comm_acquire(comm, &held, &err);
    if (cause == WF_OK) {
        struct wf_premul *premul = find(held, (int)op, &err);
        if (premul)
            *premul = held->premuls.items[--held->premuls.count];
        else
            cause = WF_ARGUMENT;
        wf_comm_release(held);
    }
    return wf_nccl_report("ncclRedOpDestroy", cause, &err);
}
