/* doctor/check_network.c: this machine's side of the network: RDMA, its name and its interface. */
#include <dlfcn.h>
#include <netdb.h>
#include <string.h>

#include "doctor/exam.h"
#include "node/tree.h"

void wf_check_ports(const struct wf_exam *exam, struct wf_check *check)
{
    wf_check_rdma(&exam->survey, &exam->ports, check);
}

static bool has_peer_memory(const struct wf_survey *survey)
{
    return wf_survey_has_module(survey, "nvidia_peermem") ||
           wf_tree_has(survey->root, "/sys/kernel/mm/memory_peers/nv_mem/version") ||
           wf_tree_has(survey->root, "/sys/kernel/mm/memory_peers/nv_mem_nc/version");
}

#define BIND(pointer, library, symbol) \
    (memcpy(&(pointer), &(void *){ dlsym(library, symbol) }, sizeof(pointer)), (pointer) != NULL)

/* Registers a descriptor that cannot exist. How that fails tells whether DMA-BUF is supported. */
static void ask_verbs(void *data)
{
    enum wf_verdict *verdict = data;
    void **(*list)(int *), *(*open_device)(void *), *(*allocate_domain)(void *);
    void *(*register_buffer)(void *, uint64_t, size_t, uint64_t, int, int);
    void *library = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library || !BIND(list, library, "ibv_get_device_list") ||
        !BIND(open_device, library, "ibv_open_device") ||
        !BIND(allocate_domain, library, "ibv_alloc_pd"))
        return;
    if (!BIND(register_buffer, library, "ibv_reg_dmabuf_mr")) {
        *verdict = WF_FAIL;
        return;
    }
    for (void **device = list(NULL); device && *device && *verdict != WF_PASS; device++) {
        void *context = open_device(*device), *domain = context ? allocate_domain(context) : NULL;
        if (domain && !register_buffer(domain, 0, 0, 0, -1, 0))
            *verdict = errno == EOPNOTSUPP || errno == EPROTONOSUPPORT ? WF_FAIL : WF_PASS;
    }
}

void wf_verbs_start(struct wf_exam *exam)
{
    exam->verbs_dma_buf = WF_UNSEEN;
    if (exam->survey.open_driver && exam->ports.active > 0 && !has_peer_memory(&exam->survey))
        wf_probe_start(&exam->verbs_probe, ask_verbs, &exam->verbs_dma_buf,
                       sizeof exam->verbs_dma_buf, wf_exam_limit_ms(exam));
}

void wf_check_gpudirect(const struct wf_exam *exam, struct wf_check *check)
{
    const struct wf_survey *survey = &exam->survey;
    const char *obstacle = !survey->open_driver ? "the closed driver lacks DMA-BUF"
                           : exam->cuda.count > 0 && !exam->cuda.dma_buf ? "the GPUs lack DMA-BUF"
                           : exam->verbs_dma_buf == WF_FAIL ? "the adapters lack DMA-BUF"
                                                            : NULL;
    if (!survey->driver[0] || exam->ports.active == 0)
        wf_check_set(check, WF_SKIP, NULL, "needs a GPU and an active RDMA port");
    else if (has_peer_memory(survey))
        wf_check_set(check, WF_PASS, NULL, "through the peer memory module");
    else if (obstacle)
        wf_check_set(check, WF_WARN, "run `sudo modprobe nvidia_peermem`",
                     "RDMA cannot reach GPU memory: nvidia_peermem is not loaded, and %s",
                     obstacle);
    else if (exam->cuda.count == 0 || exam->verbs_dma_buf == WF_UNSEEN)
        wf_check_set(check, WF_UNSEEN, NULL,
                     "nvidia_peermem is not loaded, and %s cannot be asked about DMA-BUF",
                     exam->cuda.count == 0 ? "CUDA" : "libibverbs");
    else
        wf_check_set(check, WF_PASS, NULL, "through DMA-BUF");
}

void wf_lookup_run(void *data)
{
    struct wf_lookup *lookup = data;
    struct addrinfo *found;
    if (getaddrinfo(lookup->name, NULL, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &found) ==
        0) {
        for (const struct addrinfo *entry = found; entry; entry = entry->ai_next)
            wf_address_list_add(lookup->addresses, entry->ai_addr);
        freeaddrinfo(found);
    }
    lookup->done = true;
}

bool wf_lookup_is_loopback(const char *addresses)
{
    return strncmp(addresses, " 127.", 5) == 0 || strncmp(addresses, " ::1 ", 5) == 0;
}

void wf_check_hostname(const struct wf_exam *exam, struct wf_check *check)
{
    static const char fix[] =
        "for jobs on several hosts, give the name this host's network address "
        "in /etc/hosts or DNS";
    const struct wf_lookup *own = &exam->own_name;
    const char *first = own->addresses + (own->addresses[0] != '\0');
    int length = (int)strcspn(first, " ");
    if (exam->name_probe.ending == WF_NOT_RUN)
        wf_check_set(check, WF_UNSEEN, NULL, "cannot start a process");
    else if (!own->done)
        wf_check_set(check, WF_WARN, "check the name servers in /etc/resolv.conf",
                     "the resolver gave no answer in %d s", exam->options->timeout_s);
    else if (length == 0)
        wf_check_set(check, WF_WARN, fix, "this host's name does not resolve (%s)", own->name);
    else if (wf_lookup_is_loopback(own->addresses))
        wf_check_set(
            check, WF_WARN, fix,
            "this host's name resolves to loopback, which serves only jobs on one host (%s "
            "is %.*s)",
            own->name, length, first);
    else
        wf_check_set(check, WF_PASS, NULL, "this host's name resolves (%s is %.*s)", own->name,
                     length, first);
}

void wf_check_interface(const struct wf_exam *exam, struct wf_check *check)
{
    struct wf_interface chosen;
    struct wf_error err;
    enum wf_cause cause = wf_interface_choose(&chosen, exam->options->interfaces, &err);
    if (cause != WF_OK)
        wf_check_set(check, cause == WF_ARGUMENT ? WF_FAIL : WF_UNSEEN, err.advice, "%s", err.what);
    else if (chosen.kind == WF_CONTAINER_BRIDGE)
        wf_check_set(check, WF_WARN, "set WEFT_SOCKET_IFNAME to the interface of the cluster",
                     "%s serves containers, and other hosts may not reach its address (%s)",
                     chosen.name, chosen.address);
    else
        wf_check_set(check, WF_PASS, NULL, "%s, with MTU %d (%s)%s", chosen.name, chosen.mtu,
                     chosen.address,
                     chosen.kind == WF_LOOPBACK ? ", which serves only jobs on one host" : "");
}
