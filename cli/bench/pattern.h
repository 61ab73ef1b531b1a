/* bench/pattern.h: the data that ranks send, and what must come of it.
 *
 * Values depend on the rank, the position and a seed. They are whole numbers, small enough that a
 * reduction is exact in any order and with rounding at any step. They repeat with a prime period,
 * which keeps checks fast and which no power-of-two slip in an offset can hide in. */
#pragma once
#include "bench/collective.h"

#define WF_PERIOD 4093 /* elements */

/* Writes `count` elements of the input or the reduction that `origin` names. */
void wf_pattern_write(const struct wf_point *point, unsigned seed, struct wf_origin origin,
                      size_t count, unsigned char *out);

/* By how many units in the last place a right result may differ. Only a float average over a number
 * of ranks that is no power of two has to round. */
uint64_t wf_pattern_tolerance(const struct wf_point *point);
