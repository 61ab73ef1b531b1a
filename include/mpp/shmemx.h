/* mpp/shmemx.h: the deprecated place of shmemx.h. */
#include "../shmemx.h"
