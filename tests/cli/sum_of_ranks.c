/* sum_of_ranks.c: the plainest program that `weft run -n` can start, on host memory. */
#include <stdio.h>

#include "weft.h"

int main(void)
{
    ncclComm_t comm;
    int rank, sum;
    if (weft_comm_init_from_env(&comm) || ncclCommUserRank(comm, &rank) ||
        ncclAllReduce(&rank, &sum, 1, ncclInt, ncclSum, comm, NULL) || ncclCommDestroy(comm)) {
        fprintf(stderr, "%s\n", ncclGetLastError(NULL));
        return 1;
    }
    printf("%d %d\n", rank, sum);
    return 0;
}
