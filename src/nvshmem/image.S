/* nvshmem/image.S: embeds the fat binary that the build names in WF_KERNEL_IMAGE. */
#define WF_IMAGE wf_nv_image
#include "gpu/image.S"
