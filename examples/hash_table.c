/* hash_table.c: counts keys in a hash table whose slots are spread over the PEs.
 *
 * Any PE updates any slot with atomics, and the slot's owner takes no part. Collisions go on to the
 * next slot, which may be on the next PE.
 *
 *     oshcc -O2 hash_table.c -o hash_table && oshrun -np 4 ./hash_table
 */
#include <inttypes.h>
#include <shmem.h>
#include <stdio.h>

#define KEYS 10000       /* Each PE counts the keys from 1 to this, key k as often as k % 3 + 1. */
#define SLOTS_A_PE 16384 /* more than KEYS, so the table never fills */
#define EMPTY 0

struct slot {
    uint64_t key, count;
};

static struct slot *table;
static uint64_t my_keys, all_keys;

struct place {
    struct slot *slot;
    int pe;
};

static struct place probe(uint64_t key, uint64_t attempt)
{
    uint64_t slots = (uint64_t)shmem_n_pes() * SLOTS_A_PE;
    uint64_t index = ((key * 0x9e3779b97f4a7c15U >> 32) + attempt) % slots;
    return (struct place){ &table[index % SLOTS_A_PE], (int)(index / SLOTS_A_PE) };
}

static void add(uint64_t key, uint64_t count)
{
    for (uint64_t attempt = 0;; attempt++) {
        struct place at = probe(key, attempt);
        uint64_t found = shmem_atomic_compare_swap(&at.slot->key, EMPTY, key, at.pe);
        if (found == EMPTY || found == key) {
            shmem_atomic_add(&at.slot->count, count, at.pe);
            return;
        }
    }
}

/* Only while nobody adds. */
static uint64_t look_up(uint64_t key)
{
    for (uint64_t attempt = 0;; attempt++) {
        struct place at = probe(key, attempt);
        struct slot copy;
        shmem_getmem(&copy, at.slot, sizeof copy, at.pe);
        if (copy.key == EMPTY || copy.key == key)
            return copy.count;
    }
}

int main(void)
{
    shmem_init();
    if (!(table = shmem_calloc(SLOTS_A_PE, sizeof *table)))
        shmem_global_exit(2);

    for (uint64_t key = 1; key <= KEYS; key++)
        add(key, key % 3 + 1);
    shmem_barrier_all();

    for (int i = 0; i < SLOTS_A_PE; i++)
        my_keys += table[i].key != EMPTY;
    shmem_sum_reduce(SHMEM_TEAM_WORLD, &all_keys, &my_keys, 1);
    if (shmem_my_pe() == 0)
        printf("%" PRIu64 " keys; 5 was counted %" PRIu64 " times, and %d %" PRIu64 " times\n",
               all_keys, look_up(5), KEYS + 1, look_up(KEYS + 1));
    shmem_finalize();
}
