/* node/pci.c: checks of what can divert or lose traffic between GPUs and RDMA adapters. */
#include <stdio.h>
#include <string.h>

#include "node/health.h"
#include "node/rdma.h"
#include "node/tree.h"

#define PCI "/sys/bus/pci/devices"
#define MAX_ENDS (2 * WF_SURVEY_GPUS)
#define CONFIG_BYTES 4096
#define FIRST_EXTENDED 0x100
#define ACS_CAPABILITY 0x0d
#define ACS_REDIRECTS 0x0c /* of requests and of completions */

/* The GPUs and adapters, each as the path from its root through its bridges. */
struct ends {
    int count;
    char paths[MAX_ENDS][256];
};

static const char *last_name(const char *path)
{
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

static void add_end(struct ends *ends, const char *root, const char *device)
{
    char link[PATH_MAX];
    if (ends->count < MAX_ENDS && wf_tree_link(root, link, PCI "/%s", device))
        snprintf(ends->paths[ends->count++], sizeof ends->paths[0], "%.255s", link);
}

static void find_ends(struct ends *ends, const struct wf_survey *survey)
{
    ends->count = 0;
    for (int i = 0; i < survey->gpu_count; i++)
        add_end(ends, survey->root, survey->gpus[i].name);
    struct wf_folder folder = wf_folder_list(survey->root, WF_RDMA_DEVICES);
    for (int i = 0; i < folder.count; i++) {
        const char *device = folder.entries[i]->d_name;
        char link[PATH_MAX];
        if (!wf_survey_is_switch_port(survey, device) &&
            wf_tree_link(survey->root, link, WF_RDMA_DEVICES "/%s/device", device))
            add_end(ends, survey->root, last_name(link));
    }
    wf_folder_free(&folder);
}

/* False, with the check filled, where neither ACS nor the IOMMU is ours to judge. */
static bool applies(const struct wf_survey *survey, struct ends *ends, struct wf_check *check)
{
    char cpu[8192];
    find_ends(ends, survey);
    wf_tree_text(survey->root, cpu, sizeof cpu, "/proc/cpuinfo");
    struct wf_folder units = wf_folder_list(survey->root, "/sys/class/iommu");
    bool arm = units.count > 0 && strncmp(units.entries[0]->d_name, "smmu", 4) == 0;
    wf_folder_free(&units);
    const char *reason = !survey->driver[0] || survey->gpu_count == 0 || ends->count < 2
                             ? "no GPU has a peer on the PCI bus"
                         : strstr(cpu, " hypervisor") ? "a virtual machine needs it"
                         : arm                        ? "machines with Arm's IOMMU run with it"
                                                      : NULL;
    if (reason)
        wf_check_set(check, WF_SKIP, NULL, "%s", reason);
    return !reason;
}

/* The control word of a bridge's access control, 0 if it has none, or -1 if that is hidden. */
static int acs_control(const char *root, const char *bridge)
{
    unsigned char config[CONFIG_BYTES];
    size_t bytes = wf_tree_bytes(root, config, sizeof config, PCI "/%s/config", bridge);
    if (bytes < FIRST_EXTENDED)
        return -1;
    size_t at = FIRST_EXTENDED;
    for (int hops = 0; at >= FIRST_EXTENDED && at + 8 <= bytes && hops < CONFIG_BYTES / 4; hops++) {
        if ((config[at] | config[at + 1] << 8) == ACS_CAPABILITY)
            return config[at + 6] | config[at + 7] << 8;
        at = (size_t)(config[at + 2] >> 4 | config[at + 3] << 4) & ~(size_t)3;
    }
    return 0;
}

/* Whether the bridge at the end of the first `length` bytes of a path has other ends beyond it, and
 * no earlier end below it. So each bridge between two ends is taken once. */
static bool is_new_and_between(const struct ends *ends, int index, size_t length)
{
    bool between = false;
    for (int i = 0; i < ends->count; i++) {
        bool below = strncmp(ends->paths[i], ends->paths[index], length + 1) == 0;
        if (below && i < index)
            return false;
        between |= !below;
    }
    return between;
}

void wf_check_acs(const struct wf_survey *survey, struct wf_check *check)
{
    struct ends ends;
    if (!applies(survey, &ends, check))
        return;
    char redirecting[240] = "", fix[sizeof check->fix] = "";
    bool hidden = false;
    for (int i = 0; i < ends.count; i++) {
        const char *path = ends.paths[i];
        for (const char *name = path, *end; (end = strchr(name, '/')); name = end + 1) {
            char bridge[WF_PCI_NAME_BYTES];
            snprintf(bridge, sizeof bridge, "%.*s", (int)(end - name), name);
            if (!strchr(bridge, ':') || !strchr(bridge, '.') ||
                !is_new_and_between(&ends, i, (size_t)(end - path)))
                continue;
            int control = acs_control(survey->root, bridge);
            hidden |= control < 0;
            if (control > 0 && (control & ACS_REDIRECTS))
                wf_text_append(redirecting, sizeof redirecting, " %s", bridge);
        }
    }
    wf_text_append(fix, sizeof fix,
                   "turn ACS off in the firmware, or run `for b in%s; do sudo setpci -s $b "
                   "ECAP_ACS+6.w=0; done`",
                   redirecting);
    if (redirecting[0])
        wf_check_set(check, WF_WARN, fix,
                     "these bridges send peer traffic through the CPU, which slows or loses it:%s",
                     redirecting);
    else if (hidden)
        wf_check_set(check, WF_UNSEEN, NULL, "only root can read the bridges' settings");
    else
        wf_check_set(check, WF_PASS, NULL, "no bridge redirects peer traffic");
}

void wf_check_iommu(const struct wf_survey *survey, struct wf_check *check)
{
    struct ends ends;
    if (!applies(survey, &ends, check))
        return;
    char words[4096], type[16];
    wf_tree_text(survey->root, words, sizeof words, "/proc/cmdline");
    bool translates = false;
    for (int i = 0; i < ends.count; i++) {
        const char *device = last_name(ends.paths[i]);
        if (wf_tree_text(survey->root, type, sizeof type, PCI "/%s/iommu_group/type", device))
            translates |= strncmp(type, "DMA", 3) == 0;
        else if (wf_tree_has(survey->root, PCI "/%s/iommu_group", device))
            translates |= !strstr(words, "iommu=pt") && !strstr(words, "iommu.passthrough=1");
    }
    if (translates)
        wf_check_set(check, WF_WARN, "add iommu=pt to the kernel's command line, and reboot",
                     "the IOMMU translates addresses, which can lose writes between devices");
    else
        wf_check_set(check, WF_PASS, NULL, "the IOMMU is off or passes addresses through");
}
