/* api/nccl/data.c: the collectives, send and receive. */
#include <inttypes.h>

#include "api/nccl/api.h"
#include "comm/announce.h"
#include "comm/short_path.h"

static enum wf_cause check_buffer(const struct wf_comm *comm, const void *buffer, uint64_t bytes,
                                  const char *name, struct wf_error *err)
{
    if (bytes == 0)
        return WF_OK;
    WF_TRY(wf_nccl_require(buffer, name, err));
    if (!comm->settings.check_pointers || !comm->device.gpu)
        return WF_OK;
    struct wf_cu_scope scope;
    void *on_device;
    WF_TRY(wf_cu_enter(&scope, comm->device.context, err));
    int code = WF_CU_CODE(cuPointerGetAttribute, &on_device, WF_CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                          buffer);
    wf_cu_leave(&scope);
    if (code == WF_CU_SUCCESS)
        return WF_OK;
    return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, "pass device, managed or pinned memory",
                   "%s %p cannot be reached from GPU %d", name, buffer, comm->device.ordinal);
}

static enum wf_cause check_buffers(const struct wf_comm *comm, const struct wf_call *call,
                                   struct wf_error *err)
{
    const struct wf_signature *signature = &call->signature;
    uint64_t element_bytes = wf_type_bytes(signature->type);
    /* Low enough that no size can overflow, whatever the type and the number of ranks. */
    if (signature->count > WF_MAX_BYTES / 8)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL,
                       "count is %" PRIu64 "; allowed: 0 to %" PRIu64, signature->count,
                       WF_MAX_BYTES / 8);
    uint64_t in =
        signature->kind == WF_RECV ? 0 : wf_input_bytes(signature, comm->rank, comm->ranks);
    uint64_t out =
        signature->kind == WF_SEND ? 0 : wf_output_bytes(signature, comm->rank, comm->ranks);
    WF_TRY(check_buffer(comm, call->in, in, "the send buffer", err));
    WF_TRY(check_buffer(comm, call->out, out, "the receive buffer", err));
    /* Copies work at any address. A reduction would fault, and on a GPU take the context with it.
     */
    uintptr_t addresses = (uintptr_t)call->in | (out > 0 ? (uintptr_t)call->out : 0);
    if (in > 0 && wf_kind_reduces(signature->kind) && (addresses & (element_bytes - 1)))
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL,
                       "buffers %p and %p must be aligned to the %" PRIu64 " bytes of %s", call->in,
                       call->out, element_bytes, wf_type_name(signature->type));
    return WF_OK;
}

/* The arguments as the program gave them; those that a call does not have are 0. */
struct request {
    enum wf_kind kind;
    const void *in;
    void *out;
    size_t count;
    int type, op, root;
    cudaStream_t stream;
    const ncclCollConfig_t *config;
};

static enum wf_cause translate(struct wf_comm *comm, const struct request *request,
                               struct wf_call *call, struct wf_error *err)
{
    const char *root_name = wf_kind_is_collective(request->kind) ? "root" : "peer";
    WF_TRY(wf_comm_check_usable(comm, err));
    WF_TRY(wf_nccl_require_range(request->type, "datatype", 0, WF_TYPE_COUNT - 1, err));
    WF_TRY(wf_nccl_require_range(request->root, root_name, 0, comm->ranks - 1, err));
    *call = (struct wf_call){ .signature = { request->count, (uint32_t)request->root,
                                             (uint8_t)request->kind, (uint8_t)request->type,
                                             (uint8_t)request->op, 0 },
                              .in = request->in,
                              .out = request->out,
                              .stream = request->stream };
    if ((unsigned)request->op >= ncclNumOps)
        WF_TRY(wf_nccl_resolve_operator(comm, request->op, call, err));
    wf_announce_call(comm, &call->signature, call->in, call->out);
    return check_buffers(comm, call, err);
}

/* The event is recorded before the launch, as NCCL does with a driver that has no launch events. */
static enum wf_cause apply_config(const struct wf_comm *comm, const struct request *request,
                                  struct wf_error *err)
{
    struct wf_cu_scope scope;
    void *event;
    WF_TRY(wf_nccl_read_call_config(request->config, &event, err));
    if (!event || !comm->device.gpu)
        return WF_OK;
    WF_TRY(wf_cu_enter(&scope, comm->device.context, err));
    enum wf_cause cause = WF_CU(err, cuEventRecord, event, request->stream);
    wf_cu_leave(&scope);
    return cause;
}

/* Leaves *out alone unless there is something to do, and then it holds a reference. */
static enum wf_cause accept_call(ncclComm_t handle, const struct request *request,
                                 struct wf_comm **out, struct wf_call *call, struct wf_error *err)
{
    struct wf_comm *comm;
    WF_TRY(wf_comm_acquire(handle, &comm, err));
    enum wf_cause cause = translate(comm, request, call, err);
    if (cause == WF_OK && request->config)
        cause = apply_config(comm, request, err);
    if (cause == WF_OK && (request->count > 0 || !wf_kind_is_collective(request->kind)))
        *out = comm;
    else
        wf_comm_release(comm);
    return cause;
}

static ncclResult_t issue(const char *function, ncclComm_t handle, const struct request *request)
{
    struct wf_error err;
    struct wf_comm *comm = NULL;
    struct wf_call call;
    enum wf_cause cause = accept_call(handle, request, &comm, &call, &err);
    if (comm && wf_short_path_suits(comm, &call)) {
        cause = wf_short_path_run(comm, &call, &err);
        wf_comm_release(comm);
        return cause == WF_OK ? ncclSuccess : wf_nccl_report(function, cause, &err);
    }
    wf_group_start();
    if (comm)
        cause = wf_group_add_call(comm, &call, &err);
    return wf_nccl_end(function, cause, ncclInProgress, &err);
}

/* clang-format off */
#define ISSUE(function, config, kind, in, out, op, root) \
    issue(function, comm, &(struct request){ WF_##kind, in, out, count, (int)type, (int)(op), root, stream, config })

#define BUFFERS const void *send, void *recv, size_t count, ncclDataType_t type
#define WHERE ncclComm_t comm, cudaStream_t stream

/* name, parameters, kind, input, output, operator, root or peer */
#define COLLECTIVES(X) \
    X(ncclAllReduce,     (BUFFERS, ncclRedOp_t op, WHERE),           ALL_REDUCE,     send, recv, op, 0) \
    X(ncclReduce,        (BUFFERS, ncclRedOp_t op, int root, WHERE), REDUCE,         send, recv, op, root) \
    X(ncclReduceScatter, (BUFFERS, ncclRedOp_t op, WHERE),           REDUCE_SCATTER, send, recv, op, 0) \
    X(ncclBroadcast,     (BUFFERS, int root, WHERE),                 BROADCAST,      send, recv, 0,  root) \
    X(ncclAllGather,     (BUFFERS, WHERE),                           ALL_GATHER,     send, recv, 0,  0) \
    X(ncclAlltoAll,      (BUFFERS, WHERE),                           ALL_TO_ALL,     send, recv, 0,  0) \
    X(ncclGather,        (BUFFERS, int root, WHERE),                 GATHER,         send, recv, 0,  root) \
    X(ncclScatter,       (BUFFERS, int root, WHERE),                 SCATTER,        send, recv, 0,  root)
#define OTHERS(X) \
    X(ncclBcast, (void *buffer, size_t count, ncclDataType_t type, int root, WHERE),     BROADCAST, buffer, buffer, 0, root) \
    X(ncclSend,  (const void *send, size_t count, ncclDataType_t type, int peer, WHERE), SEND,      send,   NULL,   0, peer) \
    X(ncclRecv,  (void *recv, size_t count, ncclDataType_t type, int peer, WHERE),       RECV,      NULL,   recv,   0, peer)

#define DEFINE(name, parameters, ...) \
    WF_NCCL(ncclResult_t, name, parameters) { return ISSUE(#name, NULL, __VA_ARGS__); }
COLLECTIVES(DEFINE)
OTHERS(DEFINE)

#define WITH_CONFIG(...) (__VA_ARGS__, const ncclCollConfig_t *config)
#define DEFINE_WITH_CONFIG(name, parameters, ...) \
    WF_NCCL(ncclResult_t, name##Config, WITH_CONFIG parameters) { return ISSUE(#name "Config", config, __VA_ARGS__); }
COLLECTIVES(DEFINE_WITH_CONFIG)
/* clang-format on */
