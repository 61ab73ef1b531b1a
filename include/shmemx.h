/* shmemx.h: the standard's place for extensions. Weft has none. */
#include "shmem.h"
