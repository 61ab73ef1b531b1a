/* link/rest.h: how a thread rests that serves kernels, which cannot wake it. */
#pragma once
#include "base/clock.h"
#include "base/portable.h"

/* It polls for so long after its last work, since a running peer answers within the first. */
#define WF_SPIN_NS (20 * WF_US)
#define WF_YIELD_NS WF_MS

/* While no kernel could need it. The hint of that may come before the last request, hence the
 * bound.
 */
#define WF_SLEEP_NS (250 * WF_MS)

#define WF_FAREWELL_NS (2 * WF_SECOND) /* for the last traffic with a peer that has left */

/* While one could, a nap delays it by at most a small share of the quiet time before. */
static inline uint64_t wf_nap_ns(uint64_t quiet_ns)
{
    return wf_clamp(quiet_ns / 64, 25 * WF_US, WF_MS);
}
