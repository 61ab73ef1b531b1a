/* comm/domains.c: sharing segments by fabric handle, which works across the hosts of a domain. */
#include "comm/domains.h"

int wf_domains_find(const struct wf_whereabouts *all, int ranks, int32_t *firsts)
{
    int hosts = 0, domains = 0;
    for (int rank = 0; rank < ranks; rank++) {
        int host = all[rank].first_local, first = 0;
        if (host < 0 || host > rank || !wf_domain_is_shared(&all[rank].domain, &all[host].domain))
            return 0;
        while (!wf_domain_is_shared(&all[rank].domain, &all[first].domain))
            first++;
        firsts[rank] = first;
        hosts += host == rank;
        domains += first == rank;
    }
    return domains < hosts ? domains : 0;
}

struct parcel {
    struct wf_cu_fabric_handle handle;
    bool made;
};

/* A handle does not keep its memory alive, but this rank's mapping does. */
static enum wf_cause make_own(struct wf_comm *comm, int count, int place, struct parcel *parcel,
                              struct wf_error *err)
{
    uint64_t bytes = comm->fabric.layout.segment_bytes;
    wf_cu_memory memory;
    WF_TRY(wf_view_create(&comm->view, &comm->device, count, bytes, err));
    WF_TRY(wf_segment_create_in_fabric(&comm->device, bytes, &memory, &parcel->handle, err));
    WF_TRY(wf_view_place(&comm->view, &comm->device, place, memory, bytes, err));
    parcel->made = true;
    return WF_OK;
}

enum wf_cause wf_domains_import(struct wf_comm *comm, int place, struct wf_cu_fabric_handle *handle,
                                struct wf_error *err)
{
    wf_cu_memory memory;
    WF_TRY(
        WF_CU(err, cuMemImportFromShareableHandle, &memory, handle, WF_CU_MEM_HANDLE_TYPE_FABRIC));
    return wf_view_place(&comm->view, &comm->device, place, memory,
                         comm->fabric.layout.segment_bytes, err);
}

enum wf_cause wf_domains_map(struct wf_comm *comm, const struct wf_whereabouts *all, int *places,
                             bool *mapped, struct wf_error *trouble, struct wf_error *err)
{
    struct parcel mine = { 0 }, parcels[WF_MAX_RANKS];
    struct wf_share share = { "sharing memory over NVLink", &mine, parcels, sizeof mine, -1, NULL };
    int count = 0;
    for (int rank = 0; rank < comm->ranks; rank++)
        places[rank] = wf_domain_is_shared(&all[rank].domain, &all[comm->rank].domain)
                           ? count++
                           : WF_NOT_MAPPED;
    trouble->cause = make_own(comm, count, places[comm->rank], &mine, trouble);
    WF_TRY(wf_session_gather(comm->session, WF_OK, &share, err));
    *mapped = true;
    for (int rank = 0; rank < comm->ranks; rank++)
        *mapped = *mapped && parcels[rank].made;
    for (int rank = 0; rank < comm->ranks && *mapped && trouble->cause == WF_OK; rank++)
        if (rank != comm->rank && places[rank] != WF_NOT_MAPPED)
            trouble->cause = wf_domains_import(comm, places[rank], &parcels[rank].handle, trouble);
    if (trouble->cause == WF_CUDA)
        wf_fail(trouble, WF_CUDA, WF_THIS_RANK,
                "check that nvidia-imex runs on each host, and that this process may open a "
                "channel in /dev/nvidia-caps-imex-channels",
                "NVLink between hosts cannot be set up: %s", trouble->what);
    return WF_OK;
}
