/* rig/scenario.h: declaring a scenario, and the job that runs one. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define MAX_RANKS 16

#if defined(__has_feature)
#define HAS_FEATURE(feature) __has_feature(feature)
#else
#define HAS_FEATURE(feature) 0
#endif
#if defined(__SANITIZE_THREAD__) || HAS_FEATURE(thread_sanitizer)
#define UNDER_TSAN true
#else
#define UNDER_TSAN false
#endif
#if UNDER_TSAN || defined(__SANITIZE_ADDRESS__) || HAS_FEATURE(address_sanitizer)
#define UNDER_SANITIZER true
#else
#define UNDER_SANITIZER false
#endif

enum trait {
    CPU_ONLY = 1,
    GPU_ONLY = 2,
    ONE_THREAD = 4,     /* only rank 0's thread runs the body */
    PROCESSES_ONLY = 8, /* it reads or changes the state of a whole process */
    LAST_JOB = 16,      /* it leaves its processes unfit for another job */
    RANDOM = 32,        /* it heeds seed, programs, max_bytes and one_thread */
    UNATTACHED = 64,    /* the only job of its process, which has not touched the driver */
};

struct scenario {
    const char *name;
    void (*body)(int rank, int ranks);
    int ranks; /* unless the job says otherwise */
    unsigned traits;
    struct scenario *next;
};

/* One word of the command line: NAME[,OPTION=VALUE]... */
struct job {
    const char *text;
    const struct scenario *scenario;
    uint64_t ranks, seed, programs, max_bytes, deadline_s, one_thread, hosts;
    struct setting {
        const char *name, *value;
    } settings[8]; /* in the environment while the job runs */
    int setting_count;
    char words[256];
};

void scenario_add(struct scenario *scenario);
void scenario_list(void);

/* Borrows `text`. Says what is wrong with it, if anything. */
bool job_parse(struct job *out, const char *text);

/* The job that the calling rank is in. */
const struct job *job_current(void);

/* Followed by a function body that sees `rank` and `ranks`. */
#define SCENARIO(name, default_ranks, traits)                                  \
    static void name(int rank, int ranks);                                     \
    __attribute__((constructor)) static void add_##name(void)                  \
    {                                                                          \
        static struct scenario it = { #name, name, default_ranks, traits, 0 }; \
        scenario_add(&it);                                                     \
    }                                                                          \
    static void name(__attribute__((unused)) int rank, __attribute__((unused)) int ranks)
