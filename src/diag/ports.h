/* diag/ports.h: the status socket and the RAS port, which are open while the process has a rank. */
#pragma once
#include "base/settings.h"

/* One retain and one release for each rank, while its inbox is open and without the control lock.
 * Retaining may ask the resolver. A port that cannot be opened is logged, and is no error. */
void wf_ports_retain(const struct wf_settings *settings);
void wf_ports_release(void);
