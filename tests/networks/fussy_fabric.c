/* fussy_fabric.c: a libfabric.so.1 that makes the real one's tcp provider as demanding as others.
 *
 * It calls itself TEST_PROVIDER, insists on the modes of registration that TEST_MR_MODE lists, has
 * nothing to sleep on, refuses operations at random, and holds the rest back to start them in any
 * order. It aborts if its caller breaks a rule. TEST_MISCHIEF (mischief.h) may be no_rma,
 * no_memory, corrupt, or stray, which aims a write past the end of its region.
 *
 * It may take the memory of the stub driver's GPUs (gpu_memory.h), and then calls itself release
 * 1.TEST_MINOR. Writes to that memory show only after a read from it. The mischief for that is
 * needs_cuda, blind, astray, or unread, which aims a read past the end. */
#include <dlfcn.h>
#include <pthread.h>
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <sys/mman.h>
#include <unistd.h>

#include "gpu_memory.h"
#include "mischief.h"
#include "net/fabric_later.h"

static void *real_library(void)
{
    return dlopen(REAL_LIBFABRIC, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
}

#define REAL(function) ((__typeof__(function) *)dlsym(real_library(), #function))

struct region {
    struct fid_mr mr, *real;
    char *base;
    size_t bytes;
    uint64_t access;
    bool bound, enabled;
    struct gpu_range gpu;
    char *unflushed; /* what the provider writes to, in place of the GPU */
    struct region *next_unflushed;
};

struct operation {
    struct operation *next;
    struct fid_ep *endpoint;
    struct iovec from;
    fi_addr_t peer;
    void *context;
    struct fi_rma_iov to; /* of no length for a message */
    bool reads;
};

/* The provider's own tables, and the copies that its objects are given instead. */
static struct {
    struct fi_ops_fabric fabric;
    struct fi_ops_domain domain;
    struct fi_ops_mr mr;
    struct fi_ops_cq cq;
    struct fi_ops endpoint;
    struct fi_ops_ep options;
    struct fi_ops_msg msg;
    struct fi_ops_rma rma;
} real, ours;

/* True the first time, when the copy has yet to be changed. */
#define DIVERT(pointer, table)                          \
    (ours.table.size ? ((pointer) = &ours.table, false) \
                     : (ours.table = real.table = *(pointer), (pointer) = &ours.table, true))

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct operation *held;
static struct region *unflushed;
static struct fi_info *real_info;
static uint32_t gpu_api; /* that FI_HMEM was asked for with */
static bool may_call_cuda = true;
static int modes;

static int read_modes(void)
{
    const char *text = getenv("TEST_MR_MODE");
    text = text ? text : "";
    return (strstr(text, "LOCAL") ? FI_MR_LOCAL : 0) | (strstr(text, "HMEM") ? FI_MR_HMEM : 0) |
           (strstr(text, "VIRT_ADDR") ? FI_MR_VIRT_ADDR : 0) |
           (strstr(text, "ALLOCATED") ? FI_MR_ALLOCATED : 0) |
           (strstr(text, "PROV_KEY") ? FI_MR_PROV_KEY : 0) |
           (strstr(text, "ENDPOINT") ? FI_MR_ENDPOINT : 0);
}

static void check_buffer(const struct region *region, const struct iovec *buffer, uint64_t access)
{
    const char *data = buffer->iov_base;
    RULE(region || !(modes & FI_MR_LOCAL));
    RULE(!region || (region->enabled && region->access & access && data >= region->base &&
                     data + buffer->iov_len <= region->base + region->bytes));
}

static ssize_t hold(struct operation operation)
{
    pthread_mutex_lock(&lock);
    struct operation *copy = one_in(5) ? NULL : malloc(sizeof *copy);
    if (copy) {
        if (operation.to.len > 0 && is_due("corrupt"))
            *(char *)operation.from.iov_base ^= 1;
        if (operation.to.len > 0 && is_due(operation.reads ? "unread" : "stray"))
            operation.to.addr += 1 << 30;
        *copy = operation;
        copy->next = held;
        held = copy;
    }
    pthread_mutex_unlock(&lock);
    return copy ? 0 : -FI_EAGAIN;
}

static ssize_t send_message(struct fid_ep *endpoint, const struct fi_msg *message, uint64_t flags)
{
    RULE(message->iov_count == 1 && message->msg_iov->iov_len <= 8192 && flags & FI_COMPLETION);
    check_buffer(*message->desc, message->msg_iov, FI_SEND);
    memset(message->context, 0xEE, sizeof(struct fi_context2));
    return hold((struct operation){
        NULL, endpoint, *message->msg_iov, message->addr, message->context, { 0 }, false });
}

/* A key of this provider's choice is the region's address, so that the real offset can be found. */
static ssize_t hold_rma(struct fid_ep *endpoint, const struct fi_msg_rma *message, bool reads)
{
    const struct region *region = *message->desc;
    struct iovec here = *message->msg_iov;
    struct fi_rma_iov to = *message->rma_iov;
    RULE(message->iov_count == 1 && message->rma_iov_count == 1);
    check_buffer(region, &here, reads ? FI_READ : FI_WRITE);
    if (region && region->gpu.base)
        here.iov_base = region->gpu.view + ((char *)here.iov_base - region->base);
    memset(message->context, 0xEE, sizeof(struct fi_context2));
    to.addr -= modes & FI_MR_VIRT_ADDR ? to.key : 0;
    return hold(
        (struct operation){ NULL, endpoint, here, message->addr, message->context, to, reads });
}

static ssize_t write_message(struct fid_ep *endpoint, const struct fi_msg_rma *write,
                             uint64_t flags)
{
    RULE(flags & FI_DELIVERY_COMPLETE);
    return hold_rma(endpoint, write, false);
}

static ssize_t read_message(struct fid_ep *endpoint, const struct fi_msg_rma *read, uint64_t flags)
{
    RULE(flags & FI_COMPLETION);
    return hold_rma(endpoint, read, true);
}

static ssize_t receive(struct fid_ep *endpoint, void *data, size_t bytes, void *region,
                       fi_addr_t peer, void *context)
{
    check_buffer(region, &(struct iovec){ data, bytes }, FI_RECV);
    memset(context, 0xEE, sizeof(struct fi_context2));
    return real.msg.recv(endpoint, data, bytes, NULL, peer, context);
}

/* Only pages that have been written to are in memory. */
static void flush(uint64_t key)
{
    const struct region *region = unflushed;
    while (region && region->mr.key != key)
        region = region->next_unflushed;
    if (!region || is_due("astray"))
        return;
    size_t page = (size_t)getpagesize();
    unsigned char written[region->bytes / page];
    RULE(mincore(region->unflushed, region->bytes, written) == 0);
    for (size_t at = 0; at < region->bytes; at += page)
        if (written[at / page] & 1)
            gpu_write(&region->gpu, region->base + at, region->unflushed + at, page);
}

static bool start(struct operation *it)
{
    struct fi_msg message = { &it->from, NULL, 1, it->peer, it->context, 0 };
    struct fi_msg_rma write = { &it->from, NULL, 1, it->peer, &it->to, 1, it->context, 0 };
    if (it->reads) {
        flush(it->to.key);
        return real.rma.readmsg(it->endpoint, &write, FI_COMPLETION) == 0;
    }
    return 0 == (it->to.len > 0
                     ? real.rma.writemsg(it->endpoint, &write, FI_COMPLETION | FI_DELIVERY_COMPLETE)
                     : real.msg.sendmsg(it->endpoint, &message, FI_COMPLETION));
}

/* Endpoints and queues have their domain as their context. */
static void release(void *domain, bool closing)
{
    pthread_mutex_lock(&lock);
    for (struct operation **at = &held, *it; (it = *at);) {
        if (it->endpoint->fid.context == domain &&
            (closing || (one_in(it->to.len > 0 ? 8 : 3) && start(it)))) {
            *at = it->next;
            free(it);
        } else {
            at = &it->next;
        }
    }
    pthread_mutex_unlock(&lock);
}

static ssize_t read_queue(struct fid_cq *cq, void *entries, size_t count)
{
    release(cq->fid.context, false);
    return real.cq.read(cq, entries, count);
}

static int close_endpoint(struct fid *endpoint)
{
    release(endpoint->context, true);
    return real.endpoint.close(endpoint);
}

static int close_region(struct fid *fid)
{
    struct region *region = (struct region *)fid;
    int code = fi_close(&region->real->fid);
    pthread_mutex_lock(&lock);
    if (region->unflushed) {
        struct region **at = &unflushed;
        while (*at != region)
            at = &(*at)->next_unflushed;
        *at = region->next_unflushed;
        munmap(region->unflushed, region->bytes);
    }
    gpu_unmap(&region->gpu);
    pthread_mutex_unlock(&lock);
    free(region);
    return code;
}

static int bind_region(struct fid *fid, struct fid *endpoint, uint64_t flags)
{
    RULE(modes & FI_MR_ENDPOINT && endpoint->fclass == FI_CLASS_EP && flags == 0);
    ((struct region *)fid)->bound = true;
    return 0;
}

static int enable_region(struct fid *fid, int command, void *argument)
{
    struct region *region = (struct region *)fid;
    RULE(command == FI_ENABLE && !argument && (region->bound || !(modes & FI_MR_ENDPOINT)));
    region->enabled = true;
    region->mr.key = fi_mr_key(region->real);
    return 0;
}

/* The real provider gets `reached` in place of `base`. */
static int make_region(struct fid *domain, const void *base, const void *reached, size_t bytes,
                       uint64_t access, uint64_t key, struct fid_mr **out)
{
    static struct fi_ops ops = {
        .size = sizeof ops, .close = close_region, .bind = bind_region, .control = enable_region
    };
    struct region *region = malloc(sizeof *region);
    RULE(region);
    *region =
        (struct region){ .mr = { .fid.ops = &ops, .mem_desc = region, .key = FI_KEY_NOTAVAIL },
                         .base = (char *)base,
                         .bytes = bytes,
                         .access = access };
    key = modes & FI_MR_PROV_KEY ? (uintptr_t)base : key;
    RULE(real.mr.reg(domain, reached, bytes, access, 0, key, 0, &region->real, NULL) == 0);
    *out = &region->mr;
    return modes & FI_MR_ENDPOINT ? 0 : enable_region(&region->mr.fid, FI_ENABLE, NULL);
}

static int register_region(struct fid *domain, const void *base, size_t bytes, uint64_t access,
                           uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **out,
                           void *context)
{
    RULE(!offset && !flags && !context);
    return is_due("no_memory") ? -FI_ENOMEM
                               : make_region(domain, base, base, bytes, access, key, out);
}

static int register_gpu(struct fid *domain, const struct fi_mr_attr *attributes, uint64_t flags,
                        struct fid_mr **out)
{
    struct wf_fi_dma_buf it = { -1, 0, attributes->mr_iov->iov_len, attributes->mr_iov->iov_base };
    RULE(attributes->iface == FI_HMEM_CUDA && attributes->iov_count == 1 && !may_call_cuda);
    RULE(flags ? flags == WF_FI_MR_DMABUF && gpu_api >= WF_FI_DMA_BUF_API : gpu_api > 0);
    if (flags)
        memcpy(&it, attributes->mr_iov, sizeof it);
    if (!has_pointers(flags ? "dmabuf" : "peermem"))
        return -FI_EOPNOTSUPP;
    bool is_target = attributes->access & FI_REMOTE_WRITE;
    if (is_target && is_due("blind"))
        return -FI_EFAULT;
    pthread_mutex_lock(&lock);
    struct gpu_range gpu = gpu_map((char *)it.base + it.offset, it.bytes, it.fd, it.offset);
    char *reached = gpu.view;
    if (is_target && !has_pointers("orderly")) {
        reached = mmap(NULL, it.bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        madvise(reached, it.bytes, MADV_NOHUGEPAGE);
    }
    RULE(gpu.view && reached != MAP_FAILED);
    int code = make_region(domain, gpu.base, reached, it.bytes, attributes->access,
                           attributes->requested_key, out);
    struct region *region = (struct region *)*out;
    region->gpu = gpu;
    if (reached != gpu.view) {
        region->unflushed = reached;
        region->next_unflushed = unflushed;
        unflushed = region;
    }
    pthread_mutex_unlock(&lock);
    return code;
}

static int set_option(struct fid *endpoint, int level, int name, const void *value, size_t bytes)
{
    RULE(endpoint && level == FI_OPT_ENDPOINT && name == WF_FI_OPT_CUDA_API_PERMITTED &&
         bytes == sizeof(bool) && gpu_api >= WF_FI_GPU_API);
    may_call_cuda = *(const bool *)value;
    return is_due("needs_cuda") ? -FI_EOPNOTSUPP : 0;
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **out,
                         void *context)
{
    RULE(info && !context);
    int code = real.domain.endpoint(domain, real_info, out, domain);
    if (code == 0 && DIVERT((*out)->fid.ops, endpoint))
        ours.endpoint.close = close_endpoint;
    if (code == 0 && DIVERT((*out)->rma, rma)) {
        ours.rma.writemsg = write_message;
        ours.rma.readmsg = read_message;
    }
    if (code == 0 && DIVERT((*out)->ops, options))
        ours.options.setopt = set_option;
    if (code == 0 && DIVERT((*out)->msg, msg)) {
        ours.msg.sendmsg = send_message;
        ours.msg.recv = receive;
    }
    return code;
}

static int open_queue(struct fid_domain *domain, struct fi_cq_attr *attributes, struct fid_cq **out,
                      void *context)
{
    RULE(!context);
    int code = attributes->wait_obj != FI_WAIT_NONE
                   ? -FI_ENOSYS
                   : real.domain.cq_open(domain, attributes, out, domain);
    if (code == 0 && DIVERT((*out)->ops, cq))
        ours.cq.read = read_queue;
    return code;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **out,
                       void *context)
{
    RULE(info->domain_attr->mr_mode == modes);
    int code = real.fabric.domain(fabric, real_info, out, context);
    if (code == 0 && DIVERT((*out)->mr, mr)) {
        ours.mr.reg = register_region;
        ours.mr.regattr = register_gpu;
    }
    if (code == 0 && DIVERT((*out)->ops, domain)) {
        ours.domain.endpoint = open_endpoint;
        ours.domain.cq_open = open_queue;
    }
    return code;
}

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
    RULE(attr);
    int code = REAL(fi_fabric)(real_info->fabric_attr, fabric, context);
    if (code == 0 && DIVERT((*fabric)->ops, fabric))
        ours.fabric.domain = open_domain;
    return code;
}

static void find_tcp(uint32_t version)
{
    struct fi_info *hints = fi_allocinfo();
    hints->caps = FI_MSG | FI_RMA;
    hints->ep_attr->type = FI_EP_RDM;
    hints->fabric_attr->prov_name = strdup("tcp");
    RULE(REAL(fi_getinfo)(version, "127.0.0.1", "0", FI_SOURCE, hints, &real_info) == 0);
    real_info->tx_attr->size = real_info->rx_attr->size = 256;
    fi_freeinfo(hints);
    modes = read_modes();
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
               const struct fi_info *hints, struct fi_info **info)
{
    const char *name = getenv("TEST_PROVIDER"), *wanted = hints->fabric_attr->prov_name;
    RULE(name && !node && !service && !flags);
    if (!real_info)
        find_tcp(version < REAL(fi_version)() ? version : REAL(fi_version)());
    if ((wanted && strcmp(wanted, name) != 0) || modes & ~hints->domain_attr->mr_mode ||
        !(hints->mode & FI_CONTEXT2) || hints->tx_attr->msg_order || hints->caps & FI_FENCE ||
        (hints->caps & FI_RMA && is_due("no_rma")) ||
        (hints->caps & FI_HMEM && !has_pointers("peermem") && !has_pointers("dmabuf")))
        return -FI_ENODATA;
    if (hints->caps & FI_HMEM)
        gpu_api = version;
    *info = fi_dupinfo(real_info);
    free((*info)->fabric_attr->prov_name);
    (*info)->fabric_attr->prov_name = strdup(name);
    (*info)->domain_attr->mr_mode = modes;
    (*info)->caps = hints->caps;
    return 0;
}

struct fi_info *fi_dupinfo(const struct fi_info *info)
{
    return REAL(fi_dupinfo)(info);
}

void fi_freeinfo(struct fi_info *info)
{
    REAL(fi_freeinfo)(info);
}

const char *fi_strerror(int errnum)
{
    return REAL(fi_strerror)(errnum);
}

uint32_t fi_version(void)
{
    const char *minor = getenv("TEST_MINOR");
    return minor ? FI_VERSION(1, (uint32_t)strtol(minor, NULL, 10)) : REAL(fi_version)();
}
