/* fakes/cuda_rest.c: the entry points that must exist, and that the doctor must not call. */
#include <stdlib.h>

#include "driver/cuda.h"

#define REFUSE(name, suffix, parameters)          \
    __attribute__((weak)) int name##suffix(void); \
    int name##suffix(void)                        \
    {                                             \
        abort();                                  \
    }
WF_CU_FUNCTIONS(REFUSE)
