/* net/verbs_library.h: the entry points of libibverbs, opened at run time.
 *
 * Posting and polling are not among them: the header's inline functions reach those through the
 * device's context. */
#pragma once
#include <infiniband/verbs.h>

#include "base/error.h"

/* clang-format off */
#define WF_IBV_FUNCTIONS(X) \
    X(fork_init) X(get_device_list) X(free_device_list) X(open_device) X(close_device) \
    X(query_device) X(query_port) X(alloc_pd) X(dealloc_pd) X(reg_mr) X(dereg_mr) \
    X(create_comp_channel) X(destroy_comp_channel) X(create_cq) X(destroy_cq) X(get_cq_event) \
    X(ack_cq_events) X(create_srq) X(destroy_srq) X(create_qp) X(modify_qp) X(destroy_qp) \
    X(wc_status_str)
/* clang-format on */

#define WF_IBV_FIELD(name) __typeof__(ibv_##name) *name;

struct wf_ibv {
    WF_IBV_FUNCTIONS(WF_IBV_FIELD)

    /* NULL in old releases, whose headers lack the second. */
    WF_IBV_FIELD(reg_mr_iova2)
    struct ibv_mr *(*reg_dmabuf_mr)(struct ibv_pd *domain, uint64_t offset, size_t bytes,
                                    uint64_t address, int fd, int access);
};

extern struct wf_ibv wf_ibv;

/* Thread-safe. The library stays loaded. */
enum wf_cause wf_ibv_open(struct wf_error *err);

/* As ibv_reg_mr. A release that is too old for relaxed ordering does without. */
struct ibv_mr *wf_ibv_register(struct ibv_pd *domain, void *base, size_t bytes, unsigned access);
