/* networks.h: which kinds of network this host could use, for `weft info`. */
#pragma once
#include "base/settings.h"

#define WF_MAX_NETWORKS 8

struct wf_network_fact {
    const char *name; /* as WEFT_NET takes it */
    bool usable;
    bool automatic;                   /* it need not be asked for by name */
    char detail[WF_ERROR_TEXT_BYTES]; /* what it calls itself, or why it is not usable */
};

/* Opens each, the best first, in a child with a deadline. Nothing is sent. Gives their number. */
int wf_networks_survey(const struct wf_settings *settings,
                       struct wf_network_fact facts[WF_MAX_NETWORKS]);
