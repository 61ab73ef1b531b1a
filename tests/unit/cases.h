/* unit/cases.h: what a program of test cases needs. It runs the case that its first argument
 * names; pytest finds the names in the source and runs each in a process of its own. */
#pragma once
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/portable.h"

#define SKIP_STATUS 77

#define EXPECT(condition, ...)                                              \
    do {                                                                    \
        if (!(condition)) {                                                 \
            printf("%s:%d: expected %s: ", __FILE__, __LINE__, #condition); \
            printf(__VA_ARGS__);                                            \
            printf("\n");                                                   \
            exit(EXIT_FAILURE);                                             \
        }                                                                   \
    } while (0)

/* Defines a case. */
#define CASE(name)                                               \
    static void name(void);                                      \
    __attribute__((constructor)) static void enlist_##name(void) \
    {                                                            \
        case_enlist(#name, name);                                \
    }                                                            \
    static void name(void)

void case_enlist(const char *name, void (*run)(void));

/* What follows the case's name on the command line, or "". */
const char *case_argument(void);

_Noreturn void case_skip(const char *why);

/* The same sequence in every run. One thread at a time. */
uint64_t case_random(void);
