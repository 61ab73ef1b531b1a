/* doctor/check_fabric.c: the GPUs' place in the NVLink fabric, their links, and IMEX. */
#include <string.h>

#include "doctor/exam.h"
#include "node/tree.h"

#define ELSEWHERE                                                                             \
    "have Fabric Manager checked where it runs: on the switch trays, or on the host of this " \
    "virtual machine"

/* True, with the check filled, if there is nothing from NVML to judge. */
static bool is_blind(const struct wf_exam *exam, struct wf_check *check)
{
    if (exam->nvml.ending == WF_FINISHED && exam->nvml.count > 0)
        return false;
    if (exam->survey.driver[0])
        wf_check_set(check, WF_UNSEEN, NULL, "NVML shows no GPU");
    else
        wf_check_set(check, WF_SKIP, NULL, "no NVIDIA driver");
    return true;
}

const char *wf_fabric_fix(const struct wf_exam *exam)
{
    return exam->service.state == WF_MANAGER_DOWN       ? exam->service.remedy.fix
           : exam->service.state == WF_MANAGER_UNNEEDED ? ELSEWHERE
                                                        : WF_MANAGER_RESET;
}

struct complaint {
    enum wf_verdict verdict;
    const char *text;
};

static struct complaint judge_fabric(const struct wf_nvml_fabric *fabric)
{
#define IS_TRUE(field) ((fabric->health >> WF_NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_##field & 3) == 1)
    switch (fabric->registration.state) {
    case WF_NVML_GPU_FABRIC_STATE_NOT_SUPPORTED:
        return (struct complaint){ WF_SKIP, NULL };
    case WF_NVML_GPU_FABRIC_STATE_NOT_STARTED:
        return (struct complaint){ WF_FAIL, "registration has not started" };
    case WF_NVML_GPU_FABRIC_STATE_IN_PROGRESS:
        return (struct complaint){ WF_FAIL, WF_REGISTERING };
    default:
        break;
    }
    if (fabric->registration.status != WF_NVML_SUCCESS)
        return (struct complaint){ WF_FAIL, "registration has failed" };
    if ((fabric->health >> WF_NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_INCORRECT_CONFIGURATION & 15) > 1)
        return (struct complaint){ WF_FAIL, "the fabric is wrongly configured" };
    if (IS_TRUE(ROUTE_UNHEALTHY) || fabric->summary == WF_NVML_GPU_FABRIC_HEALTH_SUMMARY_UNHEALTHY)
        return (struct complaint){ WF_FAIL, "the fabric is unhealthy" };
    if (IS_TRUE(ROUTE_RECOVERY) || IS_TRUE(ACCESS_TIMEOUT_RECOVERY))
        return (struct complaint){ WF_WARN, "the fabric is recovering" };
    if (IS_TRUE(DEGRADED_BW) ||
        fabric->summary == WF_NVML_GPU_FABRIC_HEALTH_SUMMARY_LIMITED_CAPACITY)
        return (struct complaint){ WF_WARN, "bandwidth is degraded" };
    return (struct complaint){ WF_PASS, NULL };
}

void wf_check_fabric_state(const struct wf_exam *exam, struct wf_check *check)
{
    if (is_blind(exam, check))
        return;
    struct complaint worst = { WF_SKIP, NULL };
    char gpus[200] = "";
    for (int i = 0; i < exam->nvml.count; i++) {
        struct complaint found = judge_fabric(&exam->nvml.gpus[i].fabric);
        if (found.verdict > worst.verdict) {
            worst = found;
            gpus[0] = '\0';
        }
        if (found.text == worst.text)
            wf_text_append(gpus, sizeof gpus, " %d", i);
    }
    /* A GPU that CUDA starts on without any switch in sight may never be meant to register. */
    if (worst.verdict == WF_FAIL && exam->cuda.count == 1 &&
        !wf_survey_needs_manager(&exam->survey))
        worst.verdict = WF_WARN;
    if (worst.text)
        wf_check_set(check, worst.verdict, wf_fabric_fix(exam), "%s on GPU%s", worst.text, gpus);
    else
        wf_check_set(check, worst.verdict, NULL, "%s",
                     worst.verdict == WF_PASS ? "every GPU is registered, and none reports a fault"
                                              : "these GPUs report none");
}

void wf_check_nvlink(const struct wf_exam *exam, struct wf_check *check)
{
    if (is_blind(exam, check))
        return;
    const struct wf_nvml_view *nvml = &exam->nvml;
    bool switched = wf_survey_needs_manager(&exam->survey);
    int most = 0, links = 0;
    for (const struct wf_gpu_state *gpu = nvml->gpus; gpu < nvml->gpus + nvml->count; gpu++) {
        switched |= gpu->fabric.registration.state == WF_NVML_GPU_FABRIC_STATE_COMPLETED;
        most = gpu->links_up > most ? gpu->links_up : most;
        links = !gpu->mig && gpu->links > links ? gpu->links : links;
    }
    char fewer[400] = "";
    for (int i = 0; i < nvml->count; i++) {
        const struct wf_gpu_state *gpu = &nvml->gpus[i];
        /* MIG turns links off, and without switches a card may simply have no bridge. */
        if (gpu->links_up < most && !gpu->mig && !gpu->error && (switched || gpu->links_up > 0))
            wf_text_append(fewer, sizeof fewer, "GPU %d has %d, ", i, gpu->links_up);
    }
    const char *fix =
        switched ? wf_fabric_fix(exam) : "power the machine off, and reseat the bridges";
    if (fewer[0])
        wf_check_set(check, switched ? WF_FAIL : WF_WARN, fix,
                     "links are down: %swhere others have %d up", fewer, most);
    else if (links == 0 || (most == 0 && !switched))
        wf_check_set(check, WF_SKIP, NULL, "no NVLink is in use");
    else if (most == 0)
        wf_check_set(check, WF_FAIL, fix, "all links are down");
    else
        wf_check_set(check, switched && most < links ? WF_WARN : WF_PASS,
                     switched && most < links ? fix : NULL,
                     "%d of %d links are up on each linked GPU", most, links);
}

void wf_check_imex(const struct wf_exam *exam, struct wf_check *check)
{
    static const unsigned char none[sizeof exam->nvml.gpus[0].fabric.registration.cluster];
    const struct wf_survey *survey = &exam->survey;
    if (is_blind(exam, check))
        return;
    bool clustered = false;
    for (int i = 0; i < exam->nvml.count; i++)
        clustered |= memcmp(exam->nvml.gpus[i].fabric.registration.cluster, none, sizeof none) != 0;
    struct wf_folder folder = wf_folder_list(survey->root, "/dev/nvidia-caps-imex-channels");
    bool channel = folder.count > 0;
    wf_folder_free(&folder);
    enum wf_presence daemon = survey->daemons[WF_IMEX];
    if (!clustered || wf_survey_needs_manager(survey))
        wf_check_set(check, WF_SKIP, NULL, "NVLink is not known to leave this machine");
    else if (daemon == WF_ABSENT || daemon == WF_STOPPED)
        wf_check_set(check, WF_FAIL,
                     "run `sudo systemctl restart nvidia-imex`, then `nvidia-imex-ctl -N`",
                     "nvidia-imex is not running, and NVLink between machines needs it");
    else if (!channel)
        wf_check_set(check, daemon == WF_RUNNING && !survey->container ? WF_FAIL : WF_WARN,
                     "load the driver with NVreg_CreateImexChannel0=1; give a container "
                     "/dev/nvidia-caps-imex-channels/channel0",
                     "there is no IMEX channel, and NVLink between machines needs one");
    else if (daemon == WF_HIDDEN)
        wf_check_set(check, WF_UNSEEN, NULL,
                     "there is a channel, but the host's processes are hidden");
    else
        wf_check_set(check, WF_PASS, NULL, "nvidia-imex is running, and there is a channel");
}
