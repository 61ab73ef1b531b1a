/* net/nics.c: taking turns among the nearest NICs. */
#include "net/nics.h"

#include "node/device.h"
#include "node/rdma_rails.h"

int wf_nics_take_turn(const struct wf_nics *nics, const char *root, const char *gpu, int turn)
{
    int nearest[WF_MAX_NICS] = { 0 }, count = 0;
    int64_t best = INT64_MIN;
    for (int nic = 0; nic < nics->count; nic++) {
        const char *name = nics->pci_names[nic];
        int64_t nearness = *gpu && *name ? wf_pci_nearness(root, gpu, name) : -1;
        if (nearness > best) {
            best = nearness;
            count = 0;
        }
        if (nearness == best)
            nearest[count++] = nic;
    }
    return count > 0 ? nearest[turn % count] : 0;
}

void wf_nics_name_gpu(const struct wf_net_request *request, char name[WF_PCI_NAME_BYTES])
{
    name[0] = '\0';
    if (request->gpu && request->gpu->gpu)
        wf_device_pci_name(request->gpu->ordinal, name);
}

int wf_nics_choose(const struct wf_nics *nics, const struct wf_net_request *request)
{
    char gpu[WF_PCI_NAME_BYTES];
    wf_nics_name_gpu(request, gpu);
    int turn = 0;
    for (int rank = 0; rank < request->rank; rank++)
        turn += !wf_session_is_remote(request->session, rank);
    return wf_nics_take_turn(nics, request->settings->system_root, gpu, turn);
}
