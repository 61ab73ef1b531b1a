/* net/nics.h: choosing one of the NICs that libfabric or a plugin offers. */
#pragma once
#include "net/net.h"
#include "node/survey.h"

#define WF_MAX_NICS 64

struct wf_nics {
    int count;
    char pci_names[WF_MAX_NICS][WF_PCI_NAME_BYTES]; /* "" where it is not known */
};

/* The PCI name of the rank's GPU, or "". */
void wf_nics_name_gpu(const struct wf_net_request *request, char name[WF_PCI_NAME_BYTES]);

/* Among those nearest to the rank's GPU, or among all, the ranks of a host take turns. */
int wf_nics_choose(const struct wf_nics *nics, const struct wf_net_request *request);

/* The same from plain facts. `gpu` is a PCI name, or "". */
int wf_nics_take_turn(const struct wf_nics *nics, const char *root, const char *gpu, int turn);
