/* mistakes.c: makes the mistake that it is told to, which the build's sanitizer must report. */
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static volatile int eight = 8, result;
static char *volatile block;

static void overflows_an_integer(void)
{
    result = INT_MAX - 1 + eight;
}

static void shifts_too_far(void)
{
    result = 1 << 8 * eight; /* NOLINT(clang-analyzer-core.UndefinedBinaryOperatorResult) */
}

static void loads_unaligned(void)
{
    static int words[2];
    block = (char *)words + 1;
    result = *(int *)block;
}

static void overruns_a_block(void)
{
    block = malloc(8);
    block[eight] = 0;
}

/* Several, because a register may still point to the last. */
static void leaks(void)
{
    for (int i = 0; i < eight; i++)
        block = malloc(8);
}

static void *count(void *unused)
{
    result++;
    return unused;
}

static void races(void)
{
    pthread_t other;
    if (pthread_create(&other, NULL, count, NULL) != 0)
        abort();
    count(NULL);
    pthread_join(other, NULL);
}

#define MISTAKES(X)         \
    X(overflows_an_integer) \
    X(shifts_too_far) X(loads_unaligned) X(overruns_a_block) X(leaks) X(races)

int main(int argc, char **argv)
{
#define MAKE_IF_NAMED(name)                      \
    if (argc > 1 && strcmp(argv[1], #name) == 0) \
        name();
    MISTAKES(MAKE_IF_NAMED)
    return 0;
}
