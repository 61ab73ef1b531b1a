/* weft/nvshmem/abi.h: the version of what weft/nvshmem/state.h lays out. Plain C. */
#pragma once

#define WEFT_NVSHMEM_ABI_MAJOR 1
#define WEFT_NVSHMEM_ABI_MINOR 1
#define WEFT_NVSHMEM_ABI (WEFT_NVSHMEM_ABI_MAJOR << 16 | WEFT_NVSHMEM_ABI_MINOR)
