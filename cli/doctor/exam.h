/* doctor/exam.h: examining this machine. All evidence is gathered first, and then judged. */
#pragma once
#include "doctor/gpus.h"
#include "doctor/report.h"
#include "node/interface.h"
#include "node/manager.h"
#include "node/rdma.h"

/* The same on every host of a run. */
struct wf_exam_options {
    const char *root;       /* "" for this machine's own */
    const char *interfaces; /* the setting WEFT_SOCKET_IFNAME */
    int timeout_s;          /* of each probe */
    bool fix;               /* also say whether a repair is possible */
};

enum wf_manager_state {
    WF_MANAGER_UNNEEDED,
    WF_MANAGER_UNKNOWN,
    WF_MANAGER_STARTING,
    WF_MANAGER_UP,
    WF_MANAGER_DOWN,
};

struct wf_service {
    struct wf_program show, version, journal;
    enum wf_manager_state state;
    char load[24], active[24], sub[24], result[24]; /* of the unit; "" if systemd did not say */
    char installed[WF_VERSION_BYTES];
    struct wf_manager_log log;
    struct wf_manager_remedy remedy;
};

struct wf_lookup {
    char name[WF_NAME_BYTES];
    char addresses[WF_ADDRESS_LIST_BYTES]; /* "" if it does not resolve */
    bool done;
};

struct wf_exam {
    const struct wf_exam_options *options;
    struct wf_survey survey;
    struct wf_rdma_ports ports;
    struct wf_nvml_view nvml;
    struct wf_cuda_view cuda;
    struct wf_service service;
    struct wf_lookup own_name;
    struct wf_probe cuda_probe, name_probe, verbs_probe;
    enum wf_verdict verbs_dma_buf; /* pass, fail or unseen */
    struct wf_program kernel_journal, dmesg;
};

/* Takes about as long as the slowest probe. Replaces all of *report. */
void wf_examine(const struct wf_exam_options *options, struct wf_report *report);

static inline uint64_t wf_examine_limit_ms(const struct wf_exam_options *options)
{
    return ((uint64_t)options->timeout_s + 5) * 1000;
}

/* Shows the plan for the hosts that are repairable on stderr, and asks unless `yes`. False if there
 * is no such host, or the answer is no. */
bool wf_repair_confirm(const struct wf_report *reports, size_t count, bool remote, bool yes);

/* Examines the machine afresh, restarts Fabric Manager if that is still the right thing to do, and
 * examines it again. With `remote`, root too goes through sudo where there is one. */
void wf_repair(const struct wf_exam_options *options, bool remote, struct wf_report *report);

/* How long wf_repair can take, in limits of one examination. */
#define WF_REPAIR_LIMITS 8

/* What follows joins the parts of the examination. */

void wf_service_start(struct wf_exam *exam);
void wf_service_finish(struct wf_exam *exam);
void wf_kernel_log_start(struct wf_exam *exam);
void wf_verbs_start(struct wf_exam *exam);

#define WF_REGISTERING "registration is still in progress"

/* What to do about a fault of the NVLink fabric. */
const char *wf_fabric_fix(const struct wf_exam *exam);

/* For wf_probe_start: resolves the name of a struct wf_lookup. */
void wf_lookup_run(void *lookup);
bool wf_lookup_is_loopback(const char *addresses);

/* Adds the check "repair", which says what --fix would do or why it declines. */
void wf_repair_plan(const struct wf_exam *exam, struct wf_report *report);

static inline uint64_t wf_exam_limit_ms(const struct wf_exam *exam)
{
    return (uint64_t)exam->options->timeout_s * 1000;
}

/* In the order of the report: id, function. ON_SURVEY marks those of node/health.h. */
/* clang-format off */
#define WF_CHECKS(ON_SURVEY, ON_EXAM) \
    ON_SURVEY("driver", wf_check_driver) \
    ON_SURVEY("modules", wf_check_modules) \
    ON_SURVEY("pci", wf_check_bus) \
    ON_EXAM("fabric-manager", wf_check_manager) \
    ON_EXAM("fabric-manager-version", wf_check_manager_version) \
    ON_EXAM("fabric-manager-log", wf_check_manager_log) \
    ON_EXAM("nvml", wf_check_nvml) \
    ON_EXAM("cuda", wf_check_cuda) \
    ON_EXAM("fabric-state", wf_check_fabric_state) \
    ON_EXAM("multicast", wf_check_multicast) \
    ON_EXAM("imex", wf_check_imex) \
    ON_EXAM("nvlink", wf_check_nvlink) \
    ON_EXAM("xid", wf_check_xid) \
    ON_EXAM("rdma", wf_check_ports) \
    ON_EXAM("gpudirect", wf_check_gpudirect) \
    ON_SURVEY("acs", wf_check_acs) \
    ON_SURVEY("iommu", wf_check_iommu) \
    ON_SURVEY("memlock", wf_check_memlock) \
    ON_SURVEY("open-files", wf_check_open_files) \
    ON_EXAM("hostname", wf_check_hostname) \
    ON_EXAM("interface", wf_check_interface)
/* clang-format on */

#define WF_DECLARED_ELSEWHERE(id, function)
#define WF_DECLARE_CHECK(id, function) \
    void function(const struct wf_exam *exam, struct wf_check *check);
WF_CHECKS(WF_DECLARED_ELSEWHERE, WF_DECLARE_CHECK)
