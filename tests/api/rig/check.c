/* rig/check.c: the checks behind the macros. */
#include "rig/check.h"

#include <stdlib.h>
#include <string.h>

void check_equal(long long got, long long expected, const char *what)
{
    if (got != expected)
        fail("%s: expected %lld, got %lld", what, expected, got);
}

void check_result(ncclResult_t got, ncclResult_t expected, const char *what)
{
    if (got != expected)
        fail("%s: expected %d (%s), got %d (%s); last error \"%s\"", what, expected,
             ncclGetErrorString(expected), got, ncclGetErrorString(got), ncclGetLastError(NULL));
}

void check_message(const char *const *fragments, const char *where)
{
    const char *message = ncclGetLastError(NULL);
    for (; *fragments; fragments++)
        if (!strcasestr(message, *fragments))
            fail("%sexpected \"%s\" in the last error, got \"%s\"", where, *fragments, message);
}

void *allocate(size_t bytes)
{
    void *memory = calloc(1, bytes ? bytes : 1);
    if (!memory)
        fail("cannot allocate %zu bytes", bytes);
    return memory;
}
