/* api/openshmem/api.h: how an OpenSHMEM function is defined. */
#pragma once
#define WEFT_SHMEM_NO_GENERICS
#include "pshmem.h"

/* Opens the body of pNAME. NAME itself is a weak alias, which a profiler may replace. */
#define ENTRY(result, name, ...)                                      \
    result name(__VA_ARGS__) __attribute__((weak, alias("p" #name))); \
    result p##name(__VA_ARGS__)

#define API(result, name, ...) ENTRY(result, shmem_##name, __VA_ARGS__)

/* In such a body, the name that the program called. */
#define CALL (&__func__[1])

/* A family is a macro of (prefix, context, parameter, ...), which this expands twice: for shmem_X,
 * and for shmem_ctx_X. Its parameter lists start with `parameter()`. */
#define NO_CONTEXT()
#define A_CONTEXT() shmem_ctx_t ctx,
#define WITH_AND_WITHOUT_CONTEXT(FAMILY, ...)            \
    FAMILY(, SHMEM_CTX_DEFAULT, NO_CONTEXT, __VA_ARGS__) \
    FAMILY(ctx_, ctx, A_CONTEXT, __VA_ARGS__)

/* For the body that a family's functions share. Copies of it would only slow the build down. */
#define SHARED __attribute__((noinline)) static

_Noreturn void wf_shmem_refuse_null(const char *call, const char *name) __attribute__((cold));

/* Ends the job if an argument that must point somewhere is NULL. */
static inline void wf_shmem_require_pointer(const char *call, const void *pointer, const char *name)
{
    if (!pointer)
        wf_shmem_refuse_null(call, name);
}
