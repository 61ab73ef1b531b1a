/* node/rdma.c: checking RDMA ports. */
#include "node/rdma.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "node/tree.h"

#define STATE_INIT 2
#define STATE_ARMED 3

static void note_port(struct wf_rdma_ports *ports, const char *root, const char *device,
                      const char *port)
{
    static const char *const counters[] = { "symbol_error", "link_downed" };
    char layer[16], rate[48], item[24];
    wf_tree_text(root, layer, sizeof layer, WF_RDMA_PORT "/link_layer", device, port);
    bool infiniband = strcmp(layer, "InfiniBand") == 0;
    int64_t state = wf_tree_number(root, WF_RDMA_PORT "/state", device, port);
    ports->count++;
    ports->infiniband += infiniband;
    if (state == STATE_INIT || state == STATE_ARMED)
        wf_text_append(ports->unconfigured, sizeof ports->unconfigured, " %s:%s", device, port);
    if (state != WF_RDMA_ACTIVE)
        return;
    ports->active++;
    wf_tree_text(root, rate, sizeof rate, WF_RDMA_PORT "/rate", device, port);
    if (infiniband && strstr(rate, "(1X"))
        wf_text_append(ports->narrow, sizeof ports->narrow, " %s:%s", device, port);
    snprintf(item, sizeof item, " %.0f Gb/s", strtod(rate, NULL));
    if (!strstr(ports->rates, item))
        wf_text_append(ports->rates, sizeof ports->rates, "%s", item);
    for (size_t i = 0; i < WF_LENGTH(counters); i++) {
        int64_t count =
            wf_tree_number(root, WF_RDMA_PORT "/counters/%s", device, port, counters[i]);
        ports->errors += count > 0 && count <= UINT32_MAX ? count : 0;
    }
}

void wf_rdma_count(struct wf_rdma_ports *out, const struct wf_survey *survey)
{
    *out = (struct wf_rdma_ports){ 0 };
    struct wf_folder devices = wf_folder_list(survey->root, WF_RDMA_DEVICES);
    for (int i = 0; i < devices.count; i++) {
        const char *device = devices.entries[i]->d_name;
        if (survey->switch_ports > 0 && wf_survey_is_switch_port(survey, device))
            continue;
        struct wf_folder ports = wf_folder_list(survey->root, WF_RDMA_DEVICES "/%s/ports", device);
        for (int j = 0; j < ports.count; j++)
            note_port(out, survey->root, device, ports.entries[j]->d_name);
        wf_folder_free(&ports);
    }
    wf_folder_free(&devices);
}

void wf_check_rdma(const struct wf_survey *survey, const struct wf_rdma_ports *before,
                   struct wf_check *check)
{
    static const char cables[] = "find the port with `ibstat`, and reseat or replace its cable";
    struct wf_rdma_ports now;
    wf_rdma_count(&now, survey);
    if (now.unconfigured[0])
        wf_check_set(check, now.active ? WF_WARN : WF_FAIL,
                     "check the subnet manager with `sminfo`; on its host, run `sudo systemctl "
                     "restart opensm`",
                     "no subnet manager has set up these ports, whose link is up:%s",
                     now.unconfigured);
    else if (now.active == 0 && now.infiniband > 0)
        wf_check_set(check, WF_WARN, cables, "all %d RDMA ports are down", now.count);
    else if (now.active == 0)
        wf_check_set(check, WF_SKIP, NULL, "no RDMA port is in use");
    else if (now.narrow[0])
        wf_check_set(check, WF_WARN, cables, "these ports run on a single lane:%s", now.narrow);
    else if (now.errors > before->errors)
        wf_check_set(check, WF_WARN, cables, "link errors are growing (by %jd during this check)",
                     (intmax_t)(now.errors - before->errors));
    else
        wf_check_set(check, WF_PASS, NULL, "%d of %d ports are active, at%s", now.active, now.count,
                     now.rates);
}
