/* device/wide_copy.cu: a kernel that is only compiled, to count its registers. Each thread moves
 * many small vectors at a time, and takes the pointers inside the loop. */
#include <nccl_device.h>

constexpr int DEPTH = 48;

__global__ void wide_copy(ncclWindow_t to, ncclWindow_t from, size_t at, size_t count, int rank,
                          int ranks)
{
    const int threads = blockDim.x * gridDim.x;
    const char4 *source = (const char4 *)ncclGetLsaPointer(from, at, rank);
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += threads * DEPTH) {
        for (int peer = 0; peer < ranks; peer++) {
            char4 *target = (char4 *)ncclGetLsaPointer(to, at, peer) + rank * count;
            char4 held[DEPTH];
#pragma unroll
            for (int k = 0; k < DEPTH; k++)
                held[k] = source[peer * count + i + k * threads];
#pragma unroll
            for (int k = 0; k < DEPTH; k++)
                target[i + k * threads] = held[k];
        }
    }
}
