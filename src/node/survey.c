/* node/survey.c: finding GPUs, switches and daemons in /proc and /sys. */
#include "node/survey.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "node/tree.h"

#define PCI "/sys/bus/pci/devices"
#define NVIDIA 0x10de
#define CLASS_VGA 0x0300
#define CLASS_3D 0x0302
#define CLASS_OTHER_BRIDGE 0x0680

bool wf_version_find(const char *text, char version[WF_VERSION_BYTES])
{
    for (const char *at = text; *at; at++) {
        if (!isdigit((unsigned char)*at) || (at > text && !strchr(" \t\n:", at[-1])))
            continue;
        size_t length = strspn(at, "0123456789.");
        while (at[length - 1] == '.')
            length--;
        if (length < WF_VERSION_BYTES && memchr(at, '.', length)) {
            snprintf(version, WF_VERSION_BYTES, "%.*s", (int)length, at);
            return true;
        }
    }
    version[0] = '\0';
    return false;
}

static void find_driver(struct wf_survey *survey)
{
    char text[256];
    wf_tree_text(survey->root, text, sizeof text, "/proc/driver/nvidia/version");
    text[strcspn(text, "\n")] = '\0'; /* The next line has the compiler's version. */
    survey->open_driver = strstr(text, "Open Kernel Module") != NULL;
    if (!wf_version_find(text, survey->driver) &&
        wf_tree_text(survey->root, text, sizeof text, "/sys/module/nvidia/version"))
        wf_version_find(text, survey->driver);
}

/* Twelve bytes, since the first four are all ones in a healthy virtual function too. */
static bool reads_all_ones(const char *root, const char *device)
{
    unsigned char header[12], ones[sizeof header];
    memset(ones, 0xff, sizeof ones);
    return wf_tree_bytes(root, header, sizeof header, PCI "/%s/config", device) == sizeof header &&
           memcmp(header, ones, sizeof header) == 0;
}

static void note_device(struct wf_survey *survey, const char *device)
{
    char link[PATH_MAX];
    wf_tree_link(survey->root, link, PCI "/%s/driver", device);
    const char *driver = strrchr(link, '/') ? strrchr(link, '/') + 1 : link;
    if (strstr(driver, "vfio") || strcmp(driver, "pci-stub") == 0)
        return;
    int64_t class = wf_tree_number(survey->root, PCI "/%s/class", device) / 0x100;
    /* Old chipsets by NVIDIA have bridges of this class too, all with smaller ids. */
    if (class == CLASS_OTHER_BRIDGE)
        survey->switches += wf_tree_number(survey->root, PCI "/%s/device", device) >= 0x1ac0;
    if ((class != CLASS_VGA && class != CLASS_3D) || survey->gpu_count == WF_SURVEY_GPUS)
        return;
    struct wf_pci_gpu *gpu = &survey->gpus[survey->gpu_count++];
    snprintf(gpu->name, sizeof gpu->name, "%.*s", (int)sizeof gpu->name - 1, device);
    snprintf(gpu->driver, sizeof gpu->driver, "%.*s", (int)sizeof gpu->driver - 1, driver);
    gpu->headless = class == CLASS_3D;
    gpu->gone = strcmp(driver, "nvidia") == 0 && reads_all_ones(survey->root, device);
}

bool wf_survey_is_switch_port(const struct wf_survey *survey, const char *device)
{
    char data[1024];
    size_t bytes = wf_tree_bytes(survey->root, data, sizeof data,
                                 "/sys/class/infiniband/%s/device/vpd", device);
    return memmem(data, bytes, "SW_MNG", 6) != NULL;
}

static void find_devices(struct wf_survey *survey)
{
    struct wf_folder folder = wf_folder_list(survey->root, PCI);
    survey->sees_pci = folder.count >= 0;
    for (int i = 0; i < folder.count; i++)
        if (wf_tree_number(survey->root, PCI "/%s/vendor", folder.entries[i]->d_name) == NVIDIA)
            note_device(survey, folder.entries[i]->d_name);
    wf_folder_free(&folder);

    folder = wf_folder_list(survey->root, "/proc/driver/nvidia-nvswitch/devices");
    if (folder.count > survey->switches)
        survey->switches = folder.count;
    wf_folder_free(&folder);

    if (survey->switches > 0 || (survey->gpu_count == 0 && !survey->driver[0]))
        return; /* Asking an adapter for its product data is slow. */
    folder = wf_folder_list(survey->root, "/sys/class/infiniband");
    for (int i = 0; i < folder.count; i++)
        survey->switch_ports += wf_survey_is_switch_port(survey, folder.entries[i]->d_name);
    wf_folder_free(&folder);
}

static enum wf_presence presence_of(const char *root, const char *pid)
{
    char text[128];
    wf_tree_text(root, text, sizeof text, "/proc/%s/stat", pid);
    const char *name_end = strrchr(text, ')');
    int state = name_end && name_end[1] ? name_end[2] : 'S';
    return state == 'Z' ? WF_HIDDEN : state == 'T' ? WF_STOPPED : WF_RUNNING;
}

static void find_daemons(struct wf_survey *survey)
{
    /* The kernel cuts names to 15 characters. */
    static const char *const names[WF_DAEMONS] = { "nv-fabricmanage", "nvlsm", "nvidia-imex" };
    bool sees_all = false;
    struct wf_folder folder = wf_folder_list(survey->root, "/proc");
    for (int i = 0; i < folder.count; i++) {
        const char *pid = folder.entries[i]->d_name;
        char name[16];
        if (!isdigit((unsigned char)pid[0]) ||
            !wf_tree_text(survey->root, name, sizeof name, "/proc/%s/comm", pid))
            continue;
        /* Neither a PID namespace nor hidepid shows the kernel's own threads. */
        sees_all |= strcmp(pid, "2") == 0 && strcmp(name, "kthreadd") == 0;
        for (enum wf_daemon which = 0; which < WF_DAEMONS; which++)
            if (strcmp(name, names[which]) == 0)
                survey->daemons[which] =
                    wf_max(survey->daemons[which], presence_of(survey->root, pid));
    }
    wf_folder_free(&folder);
    for (enum wf_daemon which = 0; sees_all && which < WF_DAEMONS; which++)
        survey->daemons[which] = wf_max(survey->daemons[which], WF_ABSENT);
}

void wf_survey_take(struct wf_survey *out, const char *root)
{
    static const char *const marks[] = { "/.dockerenv", "/run/.containerenv", "/.singularity.d",
                                         "/run/systemd/container", "/run/secrets/kubernetes.io" };
    *out = (struct wf_survey){ .root = root };
    for (size_t i = 0; i < WF_LENGTH(marks); i++)
        out->container |= wf_tree_has(root, "%s", marks[i]);
    find_driver(out);
    find_devices(out);
    if (out->gpu_count > 0 || out->driver[0] || wf_survey_needs_manager(out))
        find_daemons(out);
}

bool wf_survey_has_module(const struct wf_survey *survey, const char *name)
{
    return wf_tree_has(survey->root, "/sys/module/%s", name);
}
