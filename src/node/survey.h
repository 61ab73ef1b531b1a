/* node/survey.h: what /proc and /sys show of a machine's GPUs, switches and daemons. */
#pragma once
#include "base/portable.h"

#define WF_VERSION_BYTES 32
#define WF_PCI_NAME_BYTES 20
#define WF_SURVEY_GPUS 64

enum wf_daemon { WF_MANAGER, WF_SUBNET_MANAGER, WF_IMEX, WF_DAEMONS };

enum wf_presence {
    WF_HIDDEN, /* not among the processes in sight, which are not all */
    WF_ABSENT,
    WF_STOPPED,
    WF_RUNNING,
};

struct wf_pci_gpu {
    char name[WF_PCI_NAME_BYTES];
    char driver[32]; /* "" if none has it */
    bool headless;   /* a card without a display output */
    bool gone;       /* the NVIDIA driver has it, and it no longer answers on the bus */
};

/* GPUs and switches that are set aside for virtual machines do not count. */
struct wf_survey {
    const char *root;
    bool sees_pci, container;
    char driver[WF_VERSION_BYTES]; /* the loaded NVIDIA driver's version, or "" */
    bool open_driver;
    int gpu_count;
    struct wf_pci_gpu gpus[WF_SURVEY_GPUS];
    int switches;     /* NVSwitches on the PCI bus: boards up to H200 */
    int switch_ports; /* InfiniBand devices that manage NVSwitches: boards from B200 on */
    enum wf_presence daemons[WF_DAEMONS];
};

/* Borrows `root`. Thread-safe; a sick device's files can block. */
void wf_survey_take(struct wf_survey *out, const char *root);

static inline bool wf_survey_needs_manager(const struct wf_survey *survey)
{
    return survey->switches > 0 || survey->switch_ports > 0;
}

bool wf_survey_has_module(const struct wf_survey *survey, const char *name);

/* Whether this entry of /sys/class/infiniband manages NVSwitches instead of carrying data. */
bool wf_survey_is_switch_port(const struct wf_survey *survey, const char *device);

/* Copies the first word that is a dotted number, such as 550.127.05, without a suffix such as -1.
 * False, and "", if there is none. */
bool wf_version_find(const char *text, char version[WF_VERSION_BYTES]);
