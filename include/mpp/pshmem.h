/* mpp/pshmem.h: the deprecated place of pshmem.h. */
#include "../pshmem.h"
