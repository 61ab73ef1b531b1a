/* gpu/image.c: whether there are kernels. Asking does not link them in. */
#include "gpu/image.h"

bool wf_gpu_has_kernels(void)
{
#ifdef WF_HAVE_KERNELS
    return true;
#else
    return false;
#endif
}
