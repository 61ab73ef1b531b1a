/* scenarios/operators.c: the life of PreMulSum handles. Random programs check their arithmetic. */
#include "rig/probe.h"

static ncclRedOp_t create(ncclComm_t comm, int32_t scalar)
{
    ncclRedOp_t op = ncclSum;
    OK(ncclRedOpCreatePreMulSum(&op, &scalar, ncclInt32, ncclScalarHostImmediate, comm));
    CHECK(op >= ncclNumOps);
    return op;
}

static ncclResult_t reduce(const struct probe *probe, ncclDataType_t type, ncclRedOp_t op)
{
    return ncclAllReduce(probe->in, probe->out, 1, type, op, probe->comm, probe->stream);
}

SCENARIO(many_operator_handles_keep_their_own_scalars, 3, 0)
{
    ncclComm_t comm = comm_create(rank, ranks);
    struct probe probe = probe_make(comm, rank, 0);
    ncclRedOp_t ops[100];
    for (int i = 0; i < rank; i++) /* so that the ranks' handles differ */
        create(comm, 0);
    for (int i = 0; i < LENGTH(ops); i++)
        ops[i] = create(comm, i + rank);
    for (int i = 0; i < LENGTH(ops); i++) {
        int32_t expected = 0;
        for (int peer = 0; peer < ranks; peer++)
            expected += (i + peer) * probe_value(&probe, peer, 0);
        OK(reduce(&probe, ncclInt32, ops[i]));
        OK(ncclRedOpDestroy(ops[i], comm));
        comm_wait(comm, probe.stream);
        CHECK_EQUAL(probe.out[0], expected);
    }
    comm_destroy(comm);
}

SCENARIO(an_operator_handle_is_tied_to_its_type_and_communicator, 1, ONE_THREAD)
{
    ncclComm_t comm = comm_create(rank, ranks), other = comm_create(rank, ranks);
    struct probe probe = probe_make(comm, rank, 0), stranger = probe_make(other, rank, 1);
    ncclRedOp_t op = create(comm, 2);
    CHECK_ERROR(reduce(&probe, ncclFloat32, op), ncclInvalidArgument, "int32", "float32");
    CHECK_RESULT(reduce(&stranger, ncclInt32, op), ncclInvalidArgument);
    create(other, 3);
    CHECK_RESULT(reduce(&stranger, ncclInt32, op), ncclInvalidArgument);
    CHECK_RESULT(ncclRedOpDestroy(op, other), ncclInvalidArgument);
    OK(ncclRedOpDestroy(op, comm));
    CHECK_RESULT(reduce(&probe, ncclInt32, op), ncclInvalidArgument);
    CHECK_RESULT(ncclRedOpDestroy(op, comm), ncclInvalidArgument);
    check_works(comm, rank);
    comm_destroy(comm);
    comm_destroy(other);
}

SCENARIO(bad_operator_arguments_are_refused, 1, ONE_THREAD)
{
    ncclComm_t comm = comm_create(rank, ranks);
    ncclScalarResidence_t host = ncclScalarHostImmediate;
    ncclRedOp_t op;
    float scalar = 1;
    for (int builtin = 0; builtin < ncclNumOps; builtin++)
        CHECK_RESULT(ncclRedOpDestroy((ncclRedOp_t)builtin, comm), ncclInvalidArgument);
    CHECK_ERROR(ncclRedOpCreatePreMulSum(&op, &scalar, (ncclDataType_t)83, host, comm),
                ncclInvalidArgument, "83");
    CHECK_ERROR(ncclRedOpCreatePreMulSum(&op, &scalar, ncclFloat, (ncclScalarResidence_t)47, comm),
                ncclInvalidArgument, "47");
    CHECK_RESULT(ncclRedOpCreatePreMulSum(NULL, &scalar, ncclFloat, host, comm),
                 ncclInvalidArgument);
    CHECK_RESULT(ncclRedOpCreatePreMulSum(&op, NULL, ncclFloat, host, comm), ncclInvalidArgument);
    CHECK_RESULT(ncclRedOpCreatePreMulSum(&op, &scalar, ncclFloat, host, NULL),
                 ncclInvalidArgument);
    check_works(comm, rank);
    comm_destroy(comm);
}
