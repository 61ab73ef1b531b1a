/* programs/player.h: one rank's part in a random program. */
#pragma once
#include "programs/program.h"
#include "rig/device.h"

struct player {
    int rank;
    ncclComm_t comm;
    char *memory[ARENA_COUNT];
    char *expected[ARENA_COUNT];
    char *found; /* pinned; carries an arena to and from the device */
    void *allocations[ARENA_COUNT];
    ncclWindow_t windows[ARENA_COUNT];
    graph_t graphs[MAX_BATCHES];
};

/* Fills the arenas with the inputs, and everything around them with guard bytes. */
void player_load(struct player *player, const struct program *program, int pass);

/* Compares every byte of the arenas: outputs, inputs, unused buffers and guards. */
void player_verify(struct player *player, const struct program *program, int pass);

/* Makes a batch's calls for the ranks that this thread drives. While `capturing` they all go to
 * each rank's first stream. */
void players_issue(struct player *players, int count, const struct program *program,
                   const struct batch *batch, bool capturing);
