/* node/health.c: checks of the driver, its modules and this process's limits. */
#include "node/health.h"

#include <stdlib.h>
#include <string.h>

#include "node/manager.h"
#include "node/rdma.h"
#include "node/tree.h"

#define FEW_FILES 1024
#define LITTLE_MEMORY WF_GIB

static bool is_laptop(const struct wf_survey *survey)
{
    int64_t chassis = wf_tree_number(survey->root, "/sys/class/dmi/id/chassis_type");
    return (chassis >= 8 && chassis <= 10) || chassis == 14 || (chassis >= 30 && chassis <= 32);
}

void wf_check_driver(const struct wf_survey *survey, struct wf_check *check)
{
    bool for_compute = false;
    for (int i = 0; i < survey->gpu_count; i++)
        for_compute |= survey->gpus[i].headless && !is_laptop(survey);
    if (survey->driver[0])
        wf_check_set(check, WF_PASS, NULL, "version %s is loaded, with %s modules", survey->driver,
                     survey->open_driver ? "open" : "closed");
    else if (for_compute || (survey->gpu_count > 0 && wf_survey_needs_manager(survey)))
        wf_check_set(check, WF_FAIL,
                     "run `sudo modprobe nvidia`; if that fails, `dkms status` shows whether the "
                     "driver was built for this kernel",
                     "the NVIDIA driver is not loaded, and %d GPUs need it%s%s", survey->gpu_count,
                     survey->gpus[0].driver[0] ? "; they are held by " : "",
                     survey->gpus[0].driver);
    else if (survey->gpu_count > 0)
        wf_check_set(check, WF_SKIP, NULL, "a graphics card runs without NVIDIA's driver");
    else if (survey->sees_pci)
        wf_check_set(check, WF_SKIP, NULL, "no NVIDIA GPU");
    else
        wf_check_set(check, WF_UNSEEN, NULL, "no driver is loaded, and /sys shows no PCI bus");
}

void wf_check_bus(const struct wf_survey *survey, struct wf_check *check)
{
    char gone[256] = "";
    for (int i = 0; i < survey->gpu_count; i++)
        if (survey->gpus[i].gone)
            wf_text_append(gone, sizeof gone, " %s", survey->gpus[i].name);
    if (gone[0])
        wf_check_set(check, WF_FAIL, WF_POWER_CYCLE, "fallen off the bus: GPU%s", gone);
    else if (!survey->sees_pci)
        wf_check_set(check, WF_UNSEEN, NULL, "/sys shows no PCI bus");
    else if (survey->gpu_count == 0)
        wf_check_set(check, WF_SKIP, NULL, "no NVIDIA GPU");
    else
        wf_check_set(check, WF_PASS, NULL, "GPUs: %d, NVSwitches: %d, switch management ports: %d",
                     survey->gpu_count, survey->switches, survey->switch_ports);
}

void wf_check_modules(const struct wf_survey *survey, struct wf_check *check)
{
    if (!survey->driver[0])
        wf_check_set(check, WF_SKIP, NULL, "no NVIDIA driver");
    else if (!wf_survey_has_module(survey, "nvidia"))
        wf_check_set(check, WF_UNSEEN, NULL, "/sys/module does not show the driver");
    else if (wf_manager_lacks_umad(survey))
        wf_check_set(check, WF_FAIL, "run `sudo modprobe ib_umad`, then " WF_MANAGER_RESTART,
                     "ib_umad is not loaded, and the NVSwitches are managed through it");
    else if (!wf_survey_has_module(survey, "nvidia_uvm"))
        wf_check_set(check, WF_WARN, "run `sudo modprobe nvidia_uvm`",
                     "nvidia_uvm is not loaded; CUDA needs it, and cannot load it in a container");
    else
        wf_check_set(check, WF_PASS, NULL, "nvidia and nvidia_uvm are loaded");
}

/* The soft limit of that name: UINT64_MAX if there is none. False if it cannot be read. */
static bool read_limit(const struct wf_survey *survey, const char *name, uint64_t *limit,
                       struct wf_check *check)
{
    char text[2048], *end;
    if (!wf_tree_text(survey->root, text, sizeof text, "/proc/self/limits"))
        wf_tree_text("", text, sizeof text, "/proc/self/limits");
    const char *line = strstr(text, name);
    if (!line) {
        wf_check_set(check, WF_UNSEEN, NULL, "cannot read /proc/self/limits");
        return false;
    }
    *limit = strtoull(line + strlen(name), &end, 10);
    if (end == line + strlen(name))
        *limit = UINT64_MAX;
    return true;
}

void wf_check_memlock(const struct wf_survey *survey, struct wf_check *check)
{
    struct wf_rdma_ports ports;
    uint64_t bytes;
    wf_rdma_count(&ports, survey);
    if (ports.active == 0)
        wf_check_set(check, WF_SKIP, NULL, "no active RDMA port");
    else if (!read_limit(survey, "Max locked memory", &bytes, check))
        return;
    else if (bytes < LITTLE_MEMORY)
        wf_check_set(check, WF_WARN,
                     "run `ulimit -l unlimited`; set LimitMEMLOCK=infinity for the launcher's "
                     "service, or give the container `--ulimit memlock=-1`",
                     "this process may lock only %ju KiB, and RDMA locks every buffer",
                     (uintmax_t)(bytes / WF_KIB));
    else
        wf_check_set(check, WF_PASS, NULL, "this process may lock 1 GiB or more");
}

void wf_check_open_files(const struct wf_survey *survey, struct wf_check *check)
{
    uint64_t files;
    if (read_limit(survey, "Max open files", &files, check))
        wf_check_set(check, files < FEW_FILES ? WF_WARN : WF_PASS,
                     files < FEW_FILES ? "run `ulimit -n 65536`" : NULL,
                     "this process may open %ju files", (uintmax_t)files);
}
