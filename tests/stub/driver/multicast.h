/* multicast.h: the state of a multicast object, which all processes with a handle of it share. */
#pragma once
#include <stdlib.h>

#include "stub.h"

/* Where a granule of bound memory is to be found: in a file that its process holds open. */
struct source {
    pid_t process;
    int fd;
    ino_t inode;
    size_t offset;
};

/* One GPU's part of one granule. */
struct cell {
    unsigned version; /* odd while memory is bound */
    struct source source;
};

struct team {
    unsigned size, gpus; /* the latter has a bit for each that has been added */
    size_t bytes;
    struct cell cells[][STUB_GPUS];
};

static inline struct cell *team_cell(struct team *team, size_t offset, int gpu)
{
    return &team->cells[offset / STUB_GRANULARITY_BYTES][gpu];
}

static inline unsigned cell_version(const struct cell *cell)
{
    return __atomic_load_n(&cell->version, __ATOMIC_ACQUIRE);
}

/* Drops this process's mappings of the members' memory. */
void members_forget(struct physical *object);
