/* halo_exchange.c: heat spreads over a plate whose rows are shared out among the PEs.
 *
 * Each step, a PE puts its edge rows into its neighbours' halos together with a signal, and then
 * waits for their signals. There is no barrier: a PE keeps pace with its neighbours alone.
 *
 *     oshcc -O2 halo_exchange.c -o halo_exchange && oshrun -np 4 ./halo_exchange
 */
#include <shmem.h>
#include <stdio.h>

#define ROWS 48 /* of the whole plate; the PEs must divide it */
#define COLUMNS 64
#define STEPS 500
#define HOT 100.0

typedef double row[COLUMNS];

/* Global variables are symmetric. Each of these counts the rows that one neighbour has sent. */
static uint64_t from_above, from_below;
static double my_heat, all_heat;

static void relax(row *next, row *now, int rows)
{
    for (int y = 1; y <= rows; y++)
        for (int x = 1; x < COLUMNS - 1; x++)
            next[y][x] = (now[y - 1][x] + now[y + 1][x] + now[y][x - 1] + now[y][x + 1]) / 4;
}

/* Two plates take turns. A neighbour can be at most one step ahead, so the halo that it writes is
 * never the one that this PE still reads. */
static void exchange(row *plate, int rows, uint64_t step)
{
    int me = shmem_my_pe(), last = shmem_n_pes() - 1;
    if (me > 0)
        shmem_put_signal(plate[rows + 1], plate[1], COLUMNS, &from_below, step, SHMEM_SIGNAL_SET,
                         me - 1);
    if (me < last)
        shmem_put_signal(plate[0], plate[rows], COLUMNS, &from_above, step, SHMEM_SIGNAL_SET,
                         me + 1);
    if (me > 0)
        shmem_signal_wait_until(&from_above, SHMEM_CMP_GE, step);
    if (me < last)
        shmem_signal_wait_until(&from_below, SHMEM_CMP_GE, step);
}

int main(void)
{
    shmem_init();
    int me = shmem_my_pe(), rows = ROWS / shmem_n_pes();
    row *plates[2] = { shmem_calloc(rows + 2, sizeof(row)), shmem_calloc(rows + 2, sizeof(row)) };
    if (ROWS % shmem_n_pes() != 0 || !plates[0] || !plates[1]) {
        fprintf(stderr, "cannot share %d rows among %d PEs\n", ROWS, shmem_n_pes());
        shmem_global_exit(2);
    }
    for (int x = 0; me == 0 && x < COLUMNS; x++)
        plates[0][0][x] = plates[1][0][x] = HOT; /* The top edge. The others stay cold. */

    for (uint64_t step = 1; step <= STEPS; step++) {
        relax(plates[step % 2], plates[(step - 1) % 2], rows);
        exchange(plates[step % 2], rows, step);
    }

    for (int y = 1; y <= rows; y++)
        for (int x = 0; x < COLUMNS; x++)
            my_heat += plates[STEPS % 2][y][x];
    shmem_sum_reduce(SHMEM_TEAM_WORLD, &all_heat, &my_heat, 1);
    if (me == 0)
        printf("mean temperature after %d steps: %.6f\n", STEPS, all_heat / (ROWS * COLUMNS));
    shmem_finalize();
}
