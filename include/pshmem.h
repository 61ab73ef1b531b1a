/* pshmem.h: every OpenSHMEM call again, with a p before its name. A profiler defines the plain
 * name and calls this one. The library itself calls neither. */
#ifndef WEFT_PSHMEM_H
#define WEFT_PSHMEM_H

#include "shmem.h"

#define WEFT_SHMEM_NAME(name) p##name
#include "weft/shmem_calls.h"
#undef WEFT_SHMEM_NAME

#endif
