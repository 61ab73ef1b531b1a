/* gpu/image.h: the compiled kernels, embedded in the library. */
#pragma once
#include <stdbool.h>

extern const unsigned char wf_gpu_image[];

/* False in a build without nvcc, and then the image is empty. */
bool wf_gpu_has_kernels(void);
