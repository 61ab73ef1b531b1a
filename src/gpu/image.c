/* gpu/image.c: the size of the embedded kernels. */
#include "gpu/image.h"

#include <stdint.h>

size_t wf_gpu_image_bytes(void)
{
    return (uintptr_t)wf_gpu_image_end - (uintptr_t)wf_gpu_image;
}
