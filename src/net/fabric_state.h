/* net/fabric_state.h: the inside of the libfabric back end, which is a carrier for a porter.
 *
 * It asks libfabric for no order at all: only for reliable messages, and for remote writes whose
 * completion says that they have landed. That does not cover a GPU's kernels, so the intake of a
 * write to a twin is a read from it, through this rank's own endpoint. */
#pragma once
#include "net/porter.h"

#ifdef WF_HAVE_LIBFABRIC
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include "net/fabric_later.h"
#include "node/survey.h"

#define WF_FABRIC_PARCEL_BYTES (8 * WF_KIB) /* one packet of EFA */
#define WF_FABRIC_INBOXES 64

/* All else is reached through the objects that these give. */
struct wf_libfabric {
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_fabric) *fabric;
    __typeof__(fi_strerror) *strerror;
    __typeof__(fi_version) *version;
};

/* Memory that peers may write to. They name a place in it by its offset plus `shift`. */
struct wf_fabric_window {
    uint64_t key, shift;
};

/* What a rank tells the others about its endpoint. */
struct wf_fabric_card {
    char provider[32];
    char address[64];
    struct wf_fabric_window segment;
    uint64_t takes_writes;
};

struct wf_fabric_inbox {
    struct fi_context2 context;
    bool posted;
};

struct wf_fabric_net {
    struct wf_porter porter;
    const struct wf_libfabric *library;
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *av;
    struct fid_cq *cq;
    struct fid_ep *endpoint;
    int wait_fd;  /* or -1, if the provider has none */
    bool refused; /* a post since the last sleep, so it must be tried again soon */

    struct fid_mr *segment_mr, *inbox_mr, *slab_mrs[WF_MAX_SLABS];
    char *inbox_pages;
    struct wf_fabric_inbox inboxes[WF_FABRIC_INBOXES];
    int unposted; /* inboxes */

    struct wf_fabric_card card, *cards;
    fi_addr_t *addresses; /* FI_ADDR_NOTAVAIL until a peer is used */

    bool takes_gpus;             /* the endpoint was opened for their memory */
    struct wf_error gpu_refusal; /* why not, if that was wanted */
    char pci_name[WF_PCI_NAME_BYTES];
    struct fid_mr *sources_mr, *targets_mr; /* of the twin */
    struct wf_fabric_window twin, *twins;   /* this rank's, and all ranks' */
};

/* Loads libfabric, and sets `library` and `info`. `provider` is NULL for any. */
enum wf_cause wf_fabric_find(struct wf_fabric_net *net, const struct wf_net_request *request,
                             const char *provider, struct wf_error *err);

/* What the same NIC offers with FI_HMEM, for the caller to free. */
enum wf_cause wf_fabric_find_for_gpus(const struct wf_fabric_net *net, struct fi_info **out,
                                      struct wf_error *err);

/* Opens the endpoint, and fills in the card. wf_fabric_close_endpoint cleans up after an error,
 * and frees `info`. */
enum wf_cause wf_fabric_open_endpoint(struct wf_fabric_net *net,
                                      const struct wf_net_request *request, struct wf_error *err);
void wf_fabric_close_endpoint(struct wf_fabric_net *net);

/* For a new region. */
enum wf_cause wf_fabric_choose_key(const struct wf_fabric_net *net, uint64_t *key,
                                   struct wf_error *err);

/* Makes a new region ready for use. */
enum wf_cause wf_fabric_enable_region(struct wf_fabric_net *net, struct fid_mr *region,
                                      struct wf_error *err);

/* For a region that starts at `offset` from `base`. */
struct wf_fabric_window wf_fabric_window_of(const struct wf_fabric_net *net, struct fid_mr *region,
                                            const char *base, uint64_t offset);

/* Sets *region to NULL, unless the provider refuses. It may be NULL already. */
void wf_fabric_close_region(struct fid_mr **region);

/* For memory that only this rank names. Leaves *out NULL if the provider needs no registration. */
enum wf_cause wf_fabric_register_local(struct wf_fabric_net *net, void *base, size_t bytes,
                                       struct fid_mr **out, struct wf_error *err);

/* The carrier's and the back end's functions of these names. */
bool wf_fabric_post(struct wf_porter *porter, struct wf_load *load);
bool wf_fabric_receive(struct wf_net *common);
uint64_t wf_fabric_prepare_sleep(struct wf_net *common);
enum wf_cause wf_fabric_offer_twin(const struct wf_net *common, struct wf_error *err);
enum wf_distance wf_fabric_distance(const struct wf_net *common, const char *gpu);
enum wf_cause wf_fabric_attach_twin(struct wf_net *common, const struct wf_twin *twin,
                                    struct wf_error *err);
void wf_fabric_detach_twin(struct wf_net *common);
enum wf_cause wf_fabric_share_twin(struct wf_net *common, struct wf_error *err);

/* Returns libfabric's code for a failure that will last. */
ssize_t wf_fabric_post_inboxes(struct wf_fabric_net *net);

/* WF_OK if `code`, which `call` returned, is 0. */
enum wf_cause wf_fabric_check(const struct wf_fabric_net *net, const char *call, ssize_t code,
                              struct wf_error *err);
#endif

#define WF_FABRIC_ADVICE                                                                      \
    "try `fi_pingpong -e rdm` between the hosts, and look at firewalls, security groups and " \
    "MTUs; "                                                                                  \
    "FI_LOG_LEVEL=warn says more, and WEFT_NET=tcp does without libfabric"
