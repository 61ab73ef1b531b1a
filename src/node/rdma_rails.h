/* node/rdma_rails.h: choosing the InfiniBand and RoCE ports that carry a rank's data, from /sys.
 *
 * A host's ports are its rails, numbered in the order of their names. A port that is down keeps its
 * number, so that the rails of like hosts match. */
#pragma once
#include "base/settings.h"
#include "node/survey.h"

#define WF_MAX_RAILS 32

struct wf_gid {
    uint8_t bytes[16];
};

struct wf_gid_text {
    char text[48];
};

struct wf_rail {
    char device[64];
    int port;
    bool infiniband;
    int gid_index;
    struct wf_gid gid;
};

struct wf_rails {
    int count;
    struct wf_rail rails[WF_MAX_RAILS];
    uint32_t usable, near; /* a bit for each rail; `near` is part of `usable` */
};

/* Whether the host has RDMA support at all. Needs no descriptor. */
bool wf_rails_may_exist(const struct wf_settings *settings);

/* `gpu` is a PCI address such as 0000:1b:00.0, or "" for all usable rails to be near. None is
 * usable if no port is active. It is an error if some are, but none of them will do. */
enum wf_cause wf_rails_find(struct wf_rails *out, const struct wf_settings *settings,
                            const char *gpu, struct wf_error *err);

/* The bridges that two devices share, counting that of the host; or else 0 if they are at least on
 * one NUMA node, and -1 if not. */
int64_t wf_pci_nearness(const char *root, const char *gpu, const char *adapter);

/* Where an RDMA device is on the bus, or "". */
void wf_rail_pci_name(const char *root, const char *device, char name[WF_PCI_NAME_BYTES]);

/* Applies a list in the syntax of WEFT_IB_HCA. */
bool wf_rail_is_admitted(const char *filter, const char *device, int port);

/* An IPv4 address where it holds one. */
struct wf_gid_text wf_gid_text(const struct wf_gid *gid);
