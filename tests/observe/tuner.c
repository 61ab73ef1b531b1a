/* tuner.c: a tuner of the interface's version VERSION. TUNER says what it does:
 *
 *   ALGORITHM PROTOCOL CHANNELS   asks for that, in NCCL's numbers; -1 for no cell
 *   random                        the same on every rank, nonsense included
 *   no-init, no-advice            fails there
 */
#include <math.h>

#include "plugin.h"

enum { ALGORITHMS = 7, PROTOCOLS = 3 };

struct domains {
    int count, least, most;
};

struct constants {
    double base[7][3], links[3][7][3], rates[5][4][3];
};

struct tuner {
    logger log;
    uint64_t calls;
};

static int start(void **context, size_t ranks, size_t hosts, logger log)
{
    record("{'call': 'init', 'version': %d, 'ranks': %zu, 'hosts': %zu}", VERSION, ranks, hosts);
    if (is_set("TUNER", "no-init")) {
        log(WARNING, 0, __FILE__, __LINE__, "no table for %zu ranks", ranks);
        return INTERNAL_ERROR;
    }
    struct tuner *tuner = *context = calloc(1, sizeof *tuner);
    tuner->log = log;
    return 0;
}

static int finalize(void *context)
{
    record("{'call': 'finalize'}");
    free(context);
    return 0;
}

static int choose(struct tuner *tuner, int function, size_t bytes, int calls, int wish[3])
{
    char *text = getenv("TUNER");
    record("{'call': 'advise', 'function': %d, 'bytes': %zu, 'calls': %d}", function, bytes, calls);
    if (is_set("TUNER", "random")) {
        uint64_t bits = ++tuner->calls * 0x9e3779b97f4a7c15U >> 24;
        wish[0] = (int)(bits % 7 / 3), wish[1] = (int)(bits / 7 % 3);
        wish[2] = (int[]){ -5, 0, 1, 1, 2, 3, 64, 1000 }[bits / 21 % 8];
    } else if (is_set("TUNER", "no-advice")) {
        wish[0] = 1, wish[1] = 2, wish[2] = 1;
        tuner->log(WARNING, 0, __FILE__, __LINE__, "out of ideas");
        return INTERNAL_ERROR;
    } else {
        for (int i = 0; text && i < 3; i++)
            wish[i] = (int)strtol(text, &text, 10);
    }
    return 0;
}

#if VERSION == 2
static int advise(void *context, int function, size_t bytes, int collnet, int nvls, int calls,
                  int *algorithm, int *protocol, int *channels)
{
    int wish[3] = { -1, -1, 0 }, result = choose(context, function, bytes, calls, wish);
    if (collnet || nvls || *algorithm != -1 || *protocol != -1 || *channels != 0)
        abort();
    *algorithm = wish[0], *protocol = wish[1], *channels = wish[2];
    return result;
}
#else
static int advise(void *context, int function, size_t bytes, int calls, float **table,
                  int algorithms, int protocols,
#if VERSION > 3
                  int registered,
#endif
                  int *channels)
{
    float(*costs)[PROTOCOLS] = (float(*)[PROTOCOLS])table;
    int wish[3] = { -1, -1, 0 }, result = choose(context, function, bytes, calls, wish);
    unsigned offered = 0;
    if (algorithms != ALGORITHMS || protocols != PROTOCOLS || *channels != 0)
        abort();
#if VERSION > 3
    if (registered)
        abort();
#endif
    for (int cell = 0; cell < ALGORITHMS * PROTOCOLS; cell++) {
        float *cost = &costs[cell / PROTOCOLS][cell % PROTOCOLS];
        if (*cost != -1 && !(*cost > 0))
            abort();
        offered |= (unsigned)(*cost > 0) << cell;
        if (wish[0] == 2)
            *cost = wish[1] == 0 ? NAN : wish[1] == 1 ? -1 : INFINITY;
    }
    record("{'call': 'table', 'offered': %u}", offered);
    if (wish[0] >= 0) /* Even a cell that is not offered. */
        costs[wish[0]][wish[1]] = 0;
    *channels = wish[2];
    return result;
}
#endif

#if VERSION < 5
static int init(size_t ranks, size_t hosts, logger log, void **context)
{
    return start(context, ranks, hosts, log);
}
#else
static int init(void **context, uint64_t id, size_t ranks, size_t hosts, logger log,
                struct domains *domains, struct constants *constants)
{
    *constants = (struct constants){ .rates[4][3][2] = 1 };
    record("{'call': 'facts', 'id': %" PRIu64 ", 'domains': [%d, %d, %d]}", id, domains->count,
           domains->least, domains->most);
    return start(context, ranks, hosts, log);
}
#endif

const struct {
    const char *name;
    __typeof__(init) *init;
    __typeof__(advise) *advise;
    __typeof__(finalize) *finalize;
} VERSIONED(ncclTunerPlugin_v, VERSION) = { "Picky", init, advise, finalize };
