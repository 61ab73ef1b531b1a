/* net/verbs_library.c: opening libibverbs. */
#include "net/verbs_library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#define ADVICE "install libibverbs and its providers (rdma-core), in the container if there is one"

struct wf_ibv wf_ibv;
static struct wf_error failure;

static void *find(void *library, const char *name)
{
    void *symbol = dlsym(library, name);
    if (!symbol)
        wf_fail(&failure, WF_SYSTEM, WF_THIS_RANK, ADVICE, "libibverbs lacks %s", name);
    return symbol;
}

static void load(void)
{
    void *library = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        wf_fail(&failure, WF_SYSTEM, WF_THIS_RANK, ADVICE,
                "this host has active RDMA ports, but libibverbs does not load: %s", dlerror());
        return;
    }
#define BIND(name) memcpy(&wf_ibv.name, &(void *){ find(library, "ibv_" #name) }, sizeof(void *));
    WF_IBV_FUNCTIONS(BIND)
    memcpy(&wf_ibv.reg_mr_iova2, &(void *){ dlsym(library, "ibv_reg_mr_iova2") }, sizeof(void *));
    memcpy(&wf_ibv.reg_dmabuf_mr, &(void *){ dlsym(library, "ibv_reg_dmabuf_mr") }, sizeof(void *));
    /* Before Linux 5.12, this is what keeps the adapter's own queues from a forked child. It is
     * refused if the program has registered memory already, and there is nothing to do then. */
    if (failure.cause == WF_OK)
        wf_ibv.fork_init();
}

enum wf_cause wf_ibv_open(struct wf_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (failure.cause != WF_OK)
        *err = failure;
    return failure.cause;
}

struct ibv_mr *wf_ibv_register(struct ibv_pd *domain, void *base, size_t bytes, unsigned access)
{
    if (wf_ibv.reg_mr_iova2)
        return wf_ibv.reg_mr_iova2(domain, base, bytes, (uintptr_t)base, access);
    return wf_ibv.reg_mr(domain, base, bytes, (int)(access & ~IBV_ACCESS_RELAXED_ORDERING));
}
