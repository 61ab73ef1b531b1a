/* nccl_device.h: the device API of NCCL 2.28, as Weft provides it.
 *
 * It is all inline, so a plain `nvcc app.cu -lnccl` is enough. The host's part is valid C. */
#ifndef NCCL_DEVICE_H_
#define NCCL_DEVICE_H_

#include <weft/nccl/teams.h>

#ifdef __cplusplus
#include <weft/nccl/pointers.h>
#endif

#ifdef WEFT_GPU
#include <weft/nccl/all_to_all.h>
#include <weft/nccl/gin_barrier.h>
#endif

#endif
