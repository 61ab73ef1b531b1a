/* plan/algorithms.c: every algorithm, as rows of phases. */
#include "plan/algorithms.h"

#define ONE_HOP (1u << WF_EAGER | 1u << WF_STREAM)
#define STREAM (1u << WF_STREAM)
#define DIRECT (1u << WF_DIRECT)

/* clang-format off */
#define ROW(role, lag, each, from, from_part, to, to_part, flags) \
    { WF_##role, { WF_##each, WF_##from, WF_##from_part##_PART, WF_##to, WF_##to_part##_PART, lag, flags, 0 } }

const struct wf_algorithm wf_algorithms[] = {
    /*      role      lag each        from  part   to        part */
    { "whole", WF_ALL_REDUCE, WF_CUT_WHOLE, ONE_HOP, 2, {
        ROW(ANYWHERE, 0,  SELF,       SELF, FIRST, OTHERS,   FIRST, 0),
        ROW(ANYWHERE, 1,  SELF,       ALL,  FIRST, SELF,     FIRST, WF_REDUCES) } },
    { "sliced", WF_ALL_REDUCE, WF_CUT_SLICES, STREAM, 3, {
        ROW(ANYWHERE, 0,  OTHERS,     SELF, PEER,  PEER,     PEER,  0),
        ROW(ANYWHERE, 1,  SELF,       ALL,  OWN,   ALL,      OWN,   WF_REDUCES),
        ROW(ANYWHERE, 2,  OTHERS,     PEER, PEER,  SELF,     PEER,  0) } },
    { "fetched", WF_ALL_REDUCE, WF_CUT_SLICES, STREAM, 3, {
        ROW(ANYWHERE, 0,  OTHERS,     SELF, PEER,  PEER,     PEER,  0),
        ROW(ANYWHERE, 1,  SELF,       ALL,  OWN,   WITH_NEXT, OWN,  WF_REDUCES),
        ROW(ANYWHERE, 2,  OTHERS,     PEER, PEER,  SELF,     PEER,  WF_FETCHES) } },
    { "windows", WF_ALL_REDUCE, WF_CUT_SLICES, DIRECT, 1, {
        ROW(ANYWHERE, 0,  SELF,       ALL,  OWN,   ALL,      OWN,   WF_REDUCES | WF_IN_WINDOWS) } },

    { "whole", WF_REDUCE, WF_CUT_WHOLE, ONE_HOP, 2, {
        ROW(OFF_ROOT, 0,  SELF,       SELF, FIRST, ROOT,     FIRST, 0),
        ROW(ON_ROOT,  1,  SELF,       ALL,  FIRST, SELF,     FIRST, WF_REDUCES) } },
    { "sliced", WF_REDUCE, WF_CUT_OFF_ROOT, STREAM, 3, {
        ROW(ANYWHERE, 0,  BYSTANDERS, SELF, PEER,  PEER,     PEER,  0),
        ROW(OFF_ROOT, 1,  SELF,       ALL,  OWN,   ROOT,     OWN,   WF_REDUCES),
        ROW(ON_ROOT,  2,  OTHERS,     PEER, PEER,  SELF,     PEER,  0) } },

    { "blocks", WF_REDUCE_SCATTER, WF_CUT_BLOCKS, ONE_HOP, 2, {
        ROW(ANYWHERE, 0,  OTHERS,     SELF, PEER,  PEER,     FIRST, 0),
        ROW(ANYWHERE, 1,  SELF,       ALL,  OWN,   SELF,     FIRST, WF_REDUCES) } },
    { "windows", WF_REDUCE_SCATTER, WF_CUT_BLOCKS, DIRECT, 1, {
        ROW(ANYWHERE, 0,  SELF,       ALL,  OWN,   SELF,     FIRST, WF_REDUCES | WF_IN_WINDOWS) } },

    { "whole", WF_BROADCAST, WF_CUT_WHOLE, ONE_HOP, 2, {
        ROW(ON_ROOT,  0,  SELF,       SELF, FIRST, ALL,      FIRST, 0),
        ROW(OFF_ROOT, 1,  SELF,       ROOT, FIRST, SELF,     FIRST, 0) } },
    { "sliced", WF_BROADCAST, WF_CUT_OFF_ROOT, STREAM, 4, {
        ROW(ON_ROOT,  0,  OTHERS,     SELF, PEER,  PEER,     PEER,  0),
        ROW(ON_ROOT,  0,  OTHERS,     SELF, PEER,  SELF,     PEER,  0),
        ROW(OFF_ROOT, 1,  SELF,       ROOT, OWN,   NOT_ROOT, OWN,   0),
        ROW(OFF_ROOT, 2,  BYSTANDERS, PEER, PEER,  SELF,     PEER,  0) } },
    { "fetched", WF_BROADCAST, WF_CUT_OFF_ROOT, STREAM, 3, {
        ROW(ON_ROOT,  0,  OTHERS,     SELF, PEER,  PEER,     PEER,  0),
        ROW(ON_ROOT,  0,  OTHERS,     SELF, PEER,  SELF,     PEER,  0),
        ROW(OFF_ROOT, 1,  NOT_ROOT,   ROOT, PEER,  SELF,     PEER,  WF_FETCHES) } },

    { "blocks", WF_ALL_GATHER, WF_CUT_BLOCKS, ONE_HOP, 2, {
        ROW(ANYWHERE, 0,  SELF,       SELF, FIRST, ALL,      OWN,   0),
        ROW(ANYWHERE, 1,  OTHERS,     PEER, FIRST, SELF,     PEER,  0) } },
    { "fetched", WF_ALL_GATHER, WF_CUT_BLOCKS, STREAM, 2, {
        ROW(ANYWHERE, 0,  SELF,       SELF, FIRST, WITH_NEXT, OWN,  0),
        ROW(ANYWHERE, 1,  OTHERS,     PEER, FIRST, SELF,     PEER,  WF_FETCHES) } },
    { "windows", WF_ALL_GATHER, WF_CUT_BLOCKS, DIRECT, 1, {
        ROW(ANYWHERE, 0,  SELF,       SELF, FIRST, ALL,      OWN,   WF_IN_WINDOWS) } },

    { "blocks", WF_ALL_TO_ALL, WF_CUT_BLOCKS, ONE_HOP, 2, {
        ROW(ANYWHERE, 0,  ALL,        SELF, PEER,  PEER,     OWN,   0),
        ROW(ANYWHERE, 1,  OTHERS,     PEER, OWN,   SELF,     PEER,  0) } },
    { "windows", WF_ALL_TO_ALL, WF_CUT_BLOCKS, DIRECT, 1, {
        ROW(ANYWHERE, 0,  ALL,        SELF, PEER,  PEER,     OWN,   WF_IN_WINDOWS) } },

    { "blocks", WF_GATHER, WF_CUT_BLOCKS, ONE_HOP, 2, {
        ROW(OFF_ROOT, 0,  SELF,       SELF, FIRST, ROOT,     OWN,   0),
        ROW(ON_ROOT,  1,  ALL,        PEER, FIRST, SELF,     PEER,  0) } },

    { "blocks", WF_SCATTER, WF_CUT_BLOCKS, ONE_HOP, 2, {
        ROW(ON_ROOT,  0,  ALL,        SELF, PEER,  PEER,     FIRST, 0),
        ROW(OFF_ROOT, 1,  SELF,       ROOT, OWN,   SELF,     FIRST, 0) } },
};
/* clang-format on */

const size_t wf_algorithm_count = WF_LENGTH(wf_algorithms);
