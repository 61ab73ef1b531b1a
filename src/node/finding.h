/* node/finding.h: the quick checks, for a rank whose init stalls or fails. */
#pragma once
#include "base/portable.h"

#define WF_FINDING_BYTES 512 /* holds every finding whole */

/* Looks for a fault of this machine that stops GPUs from talking: a GPU that has left the bus, or
 * NVSwitches without a running Fabric Manager. Writes one printable line with the host and the fix,
 * or gives false and "". What cannot be seen, as in a container, is no finding.
 *
 * `root` is the setting WEFT_SYSTEM_ROOT: NULL or "" for this machine's own files. It reads only
 * /proc, /sys and /var, starts no process and calls no driver. Thread-safe; it may block. */
bool wf_node_finding(const char *root, char *text, size_t bytes);
