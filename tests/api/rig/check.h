/* rig/check.h: checks that end the run with the place and the values. */
#pragma once
#include <nccl.h>

#include "rig/crew.h"

#define QUOTE_EXPANDED(text) #text
#define QUOTE(text) QUOTE_EXPANDED(text)
#define HERE __FILE__ ":" QUOTE(__LINE__) ": "

#define CHECK(condition) ((condition) ? (void)0 : fail("%s is false", HERE #condition))
#define CHECK_EQUAL(got, expected) check_equal((long long)(got), (long long)(expected), HERE #got)
#define CHECK_RESULT(call, expected) check_result(call, expected, HERE #call)
#define OK(call) check_result(call, ncclSuccess, HERE #call)

/* The text of ncclGetLastError holds each of the given strings, in any case. */
#define CHECK_MESSAGE(...) check_message((const char *const[]){ __VA_ARGS__, NULL }, HERE)
#define CHECK_ERROR(call, expected, ...) \
    (check_result(call, expected, HERE #call), CHECK_MESSAGE(__VA_ARGS__))

void check_equal(long long got, long long expected, const char *what);
void check_result(ncclResult_t got, ncclResult_t expected, const char *what);
void check_message(const char *const *fragments, const char *where);

/* Zeroed, and never NULL. */
void *allocate(size_t bytes);
