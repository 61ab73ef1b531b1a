/* gpu/image.h: the compiled kernels, embedded in the library. */
#pragma once
#include <stddef.h>

extern const unsigned char wf_gpu_image[], wf_gpu_image_end[];

/* 0 in a build without nvcc. */
size_t wf_gpu_image_bytes(void);
