/* shmem/condition.h: testing, and waiting for, the values of this PE's symmetric integers. */
#pragma once
#include "base/portable.h"

enum wf_comparison { WF_EQ, WF_NE, WF_GT, WF_LE, WF_LT, WF_GE, WF_COMPARISON_COUNT };

enum wf_quantifier {
    WF_FOR_ALL, /* gives 1 if all hold, else 0 */
    WF_FOR_ANY, /* gives the index of one that holds, else SIZE_MAX; none is passed over for ever */
    WF_FOR_SOME, /* gives how many hold, and lists them in `indices` */
};

struct wf_condition {
    const char *call;
    const void *words;
    size_t count;
    const int *excluded; /* NULL, or for each word whether to ignore it */
    const void *values;  /* of the words' type */
    size_t *indices;
    int comparison;
    uint8_t quantifier, word_bytes;
    bool is_signed, one_value, waits;
};

/* With `waits` it returns only once the condition holds, or if no word is included. */
size_t wf_condition_check(const struct wf_condition *condition);

/* For one word, and `value` in its low bits. The wait gives the value that ended it. */
uint64_t wf_word_wait(const char *call, const void *word, unsigned bytes, bool is_signed,
                      int comparison, uint64_t value);
bool wf_word_test(const char *call, const void *word, unsigned bytes, bool is_signed,
                  int comparison, uint64_t value);
