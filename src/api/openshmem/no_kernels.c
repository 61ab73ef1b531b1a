/* api/openshmem/no_kernels.c: this library never loads CUDA. With these defined here, the linker
 * leaves out the kernels, which are most of a library's size. */
#include "gpu/image.h"

const unsigned char wf_gpu_image[1];

bool wf_gpu_has_kernels(void)
{
    return false;
}
