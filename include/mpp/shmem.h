/* mpp/shmem.h: the deprecated place of shmem.h. */
#include "../shmem.h"
