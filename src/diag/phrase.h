/* diag/phrase.h: short texts about ranks, calls and times, and printing them safely. */
#pragma once
#include <stdio.h>

#include "diag/report.h"

/* Starts as zeros. What does not fit is cut. */
struct wf_phrase {
    char chars[1024];
};

/* Starts as zeros. */
struct wf_rank_set {
    uint64_t bits[WF_MAX_RANKS / 64];
    int count;
};

static inline bool wf_rank_set_has(const struct wf_rank_set *set, int rank)
{
    return set->bits[rank / 64] >> rank % 64 & 1;
}

static inline void wf_rank_set_add(struct wf_rank_set *set, int rank)
{
    set->count += !wf_rank_set_has(set, rank);
    set->bits[rank / 64] |= (uint64_t)1 << rank % 64;
}

void wf_say(struct wf_phrase *phrase, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* "0-6,8", or "0,2,...,62" for an even stride. Past `pieces` of these: "0-6,8 and 40 more". */
void wf_say_ranges(struct wf_phrase *phrase, const struct wf_rank_set *set, int pieces);

/* "rank 7" or "ranks 0-6,8". */
void wf_say_ranks(struct wf_phrase *phrase, const struct wf_rank_set *set);

/* "AllReduce 812", or only the call if the number is 0. */
void wf_say_call(struct wf_phrase *phrase, const char *call, uint64_t number);

/* "AllReduce(1025 x float32, sum)" or "Send(8 bytes to rank 3)". */
void wf_say_signature(struct wf_phrase *phrase, const struct wf_signature *signature);

/* "94 s", "17 min" or "5 h". */
void wf_say_time(struct wf_phrase *phrase, uint64_t ns);

/* The same after " for ". */
void wf_say_for(struct wf_phrase *phrase, uint64_t ns);

/* Writes whatever could steer a terminal, or is not UTF-8, as \xNN. */
void wf_print_plain(FILE *file, const char *text);

static inline const char *wf_plural(size_t count, const char *one, const char *many)
{
    return count == 1 ? one : many;
}
