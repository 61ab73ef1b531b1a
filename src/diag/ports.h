/* diag/ports.h: the status socket and the RAS port, which are open while the process has a rank. */
#pragma once
#include "base/settings.h"

/* One retain and one release for each rank, while its inbox is open and without the control lock.
 * Retaining may ask the resolver. A port that cannot be opened is logged, and is no error. */
void wf_ports_retain(const struct wf_settings *settings);
void wf_ports_release(void);

/* These need the control lock. The first is for a process with peers on other hosts, and the second
 * takes over the connection of a visitor from one (referral.h). */
void wf_ports_offer_referrals(void);
void wf_ports_take_visitor(int fd);
