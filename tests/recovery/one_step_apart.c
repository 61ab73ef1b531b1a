/* one_step_apart.c: fails one all-reduce on rank 1 that the other ranks finish. A real death does
 * that only if it falls between two stores. */
#include <nccl.h>
#include <stdlib.h>
#include <string.h>

#define FAILING_CALL 10

__typeof__(ncclAllReduce) real __asm__("__real_ncclAllReduce");
__typeof__(ncclAllReduce) wrapper __asm__("__wrap_ncclAllReduce");

ncclResult_t wrapper(const void *in, void *out, size_t count, ncclDataType_t type, ncclRedOp_t op,
                     ncclComm_t comm, cudaStream_t stream)
{
    static int calls;
    const char *rank = getenv("RANK");
    ncclResult_t result = real(in, out, count, type, op, comm, stream);
    return ++calls == FAILING_CALL && rank && strcmp(rank, "1") == 0 ? ncclRemoteError : result;
}
