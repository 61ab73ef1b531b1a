/* node/distance.c: grading the path between two PCI devices. */
#include "node/distance.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "node/rdma_rails.h"
#include "node/tree.h"

/* Of the bridges above a device, the host's and a root port come first. A switch then adds two. */
#define BRIDGES_TO_A_SWITCH 3

/* The first five are in the order of the enum. The rest lie between those in NCCL's order. */
static const struct {
    const char *name;
    enum wf_distance distance;
} words[] = {
    { "LOC", WF_SAME_DEVICE },      { "PIX", WF_ONE_SWITCH },   { "PXB", WF_SEVERAL_SWITCHES },
    { "PHB", WF_SAME_CPU },         { "SYS", WF_ANY_DISTANCE }, { "NVL", WF_SAME_DEVICE },
    { "NVB", WF_SAME_DEVICE },      { "C2C", WF_SAME_DEVICE },  { "P2C", WF_SEVERAL_SWITCHES },
    { "PXN", WF_SEVERAL_SWITCHES },
};

static int64_t count_bridges(const char *root, const char *device)
{
    char link[PATH_MAX];
    int64_t count = 0;
    wf_tree_link(root, link, "/sys/bus/pci/devices/%s", device);
    for (const char *at = strstr(link, "/pci"); at && (at = strchr(at + 1, '/'));)
        count++;
    return count;
}

enum wf_distance wf_distance_between(const char *root, const char *first, const char *second)
{
    int64_t shared = *first && *second ? wf_pci_nearness(root, first, second) : -1;
    if (shared < BRIDGES_TO_A_SWITCH)
        return shared < 0 ? WF_ANY_DISTANCE : WF_SAME_CPU;
    return count_bridges(root, first) <= shared + 1 && count_bridges(root, second) <= shared + 1
               ? WF_ONE_SWITCH
               : WF_SEVERAL_SWITCHES;
}

const char *wf_distance_name(enum wf_distance distance)
{
    return words[distance].name;
}

bool wf_distance_parse(const char *text, enum wf_distance *out)
{
    char *end;
    for (size_t i = 0; i < WF_LENGTH(words); i++) {
        if (strcasecmp(text, words[i].name) == 0) {
            *out = words[i].distance;
            return true;
        }
    }
    long number = strtol(text, &end, 10);
    if (*text && !*end && number >= 0)
        *out = (enum wf_distance)wf_min((uint64_t)number, WF_ANY_DISTANCE);
    return !*end;
}
