/* standin/objects.c: the entry points. */
#include <errno.h>
#include <stdarg.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "node/rdma.h"
#include "node/tree.h"
#include "standin.h"

#undef ibv_query_port
#undef ibv_reg_mr

#define ROOT getenv("WEFT_SYSTEM_ROOT")

struct adapter adapter = { .lock = PTHREAD_MUTEX_INITIALIZER };

static void lock(void)
{
    pthread_mutex_lock(&adapter.lock);
}

static int unlock(int result)
{
    pthread_mutex_unlock(&adapter.lock);
    return result;
}

bool has_fault(const struct ibv_context *context, const char *word)
{
    char text[16];
    wf_tree_text(ROOT, text, sizeof text, WF_RDMA_DEVICES "/%s/fault", context->device->name);
    return strcmp(text, word) == 0;
}

void trace(const char *format, ...)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/trace", getenv("STANDIN_WIRE"));
    FILE *file = fopen(path, "ae");
    REQUIRE(file);
    va_list arguments;
    va_start(arguments, format);
    fprintf(file, "pid=%d ", getpid());
    vfprintf(file, format, arguments);
    va_end(arguments);
    fclose(file);
}

static void *create(struct ibv_context *context, size_t bytes)
{
    void *object = calloc(1, bytes);
    REQUIRE(object);
    ((struct context *)context)->objects++;
    return object;
}

static int destroy(struct ibv_context *context, void *object)
{
    ((struct context *)context)->objects--;
    free(object);
    return 0;
}

int ibv_fork_init(void)
{
    return 0;
}

const char *ibv_wc_status_str(enum ibv_wc_status status)
{
    return status == IBV_WC_RETRY_EXC_ERR    ? "retry exceeded"
           : status == IBV_WC_REM_ACCESS_ERR ? "access refused"
                                             : "flushed";
}

struct ibv_device **ibv_get_device_list(int *num_devices)
{
    struct wf_folder folder = wf_folder_list(ROOT, WF_RDMA_DEVICES);
    struct ibv_device **list = calloc((size_t)folder.count + 1, sizeof *list);
    for (int i = 0; i < folder.count; i++) {
        REQUIRE(list && (list[i] = calloc(1, sizeof **list)));
        snprintf(list[i]->name, sizeof list[i]->name, "%.63s", folder.entries[i]->d_name);
    }
    if (num_devices)
        *num_devices = folder.count;
    wf_folder_free(&folder);
    return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
    for (struct ibv_device **device = list; *device; device++)
        free(*device);
    free(list);
}

void complete(struct ibv_cq *queue, struct ibv_wc completion)
{
    struct completions *all = (struct completions *)queue;
    REQUIRE(all->entries.count < (size_t)queue->cqe && WF_ARRAY_RESERVE(all->entries, 1));
    all->entries.items[all->entries.count++] = completion;
    if (all->armed)
        eventfd_write(queue->channel->fd, 1);
    all->armed = false;
}

static int poll_cq(struct ibv_cq *queue, int most, struct ibv_wc *out)
{
    struct completions *all = (struct completions *)queue;
    lock();
    size_t count = wf_min(all->entries.count, (uint64_t)most);
    if (count > 0) {
        memcpy(out, all->entries.items, count * sizeof *out);
        all->entries.count -= count;
        memmove(all->entries.items, all->entries.items + count, all->entries.count * sizeof *out);
    }
    return unlock((int)count);
}

static int req_notify_cq(struct ibv_cq *queue, int solicited_only)
{
    lock();
    ((struct completions *)queue)->armed = !solicited_only;
    return unlock(0);
}

static int post_srq_recv(struct ibv_srq *queue, struct ibv_recv_wr *request,
                         struct ibv_recv_wr **refused)
{
    struct receives *all = (struct receives *)queue;
    (void)refused;
    lock();
    REQUIRE(!request->next && request->num_sge == 1 && all->posted.count < all->depth);
    REQUIRE(WF_ARRAY_RESERVE(all->posted, 1));
    all->posted.items[all->posted.count++] = (struct receive){ request->wr_id, *request->sg_list };
    return unlock(0);
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **refused)
{
    struct pair *pair = (struct pair *)qp;
    struct send send = { .request = *request };
    (void)refused;
    REQUIRE(!(request->send_flags & IBV_SEND_INLINE) ||
            !is_on_gpu((void *)(uintptr_t)request->sg_list->addr));
    lock();
    REQUIRE(qp->state >= IBV_QPS_RTS && !request->next && pair->sends.count < pair->depth);
    if (request->num_sge > 0)
        send.part = *request->sg_list;
    if (request->send_flags & IBV_SEND_INLINE) {
        REQUIRE(send.part.addr && send.part.length <= INLINE_BYTES);
        memcpy(send.inlined, (void *)(uintptr_t)send.part.addr, send.part.length);
    }
    REQUIRE(WF_ARRAY_RESERVE(pair->sends, 1));
    pair->sends.items[pair->sends.count++] = send;
    if (qp->state == IBV_QPS_ERR)
        break_pair(pair, IBV_WC_WR_FLUSH_ERR);
    wire_wake();
    return unlock(0);
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct context *context = calloc(1, sizeof *context);
    REQUIRE(context);
    context->device = *device;
    context->it.device = &context->device;
    context->it.ops = (struct ibv_context_ops){ .poll_cq = poll_cq,
                                                .req_notify_cq = req_notify_cq,
                                                .post_srq_recv = post_srq_recv,
                                                .post_send = post_send };
    wire_hold();
    return &context->it;
}

int ibv_close_device(struct ibv_context *context)
{
    REQUIRE(((struct context *)context)->objects == 0);
    lock();
    gpu_flush((struct context *)context);
    unlock(0);
    free(((struct context *)context)->unflushed.items);
    free(context);
    wire_release();
    return 0;
}

/* So few receives that senders have to try again. */
int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
    (void)context;
    *device_attr = (struct ibv_device_attr){ .max_srq_wr = 16 };
    return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t port_num,
                   struct _compat_ibv_port_attr *port_attr)
{
    struct ibv_port_attr *out = (struct ibv_port_attr *)port_attr;
    const char *name = context->device->name;
    out->state = wf_tree_number(ROOT, WF_RDMA_DEVICES "/%s/ports/%d/state", name, port_num);
    out->lid = (uint16_t)wf_tree_number(ROOT, WF_RDMA_DEVICES "/%s/ports/%d/lid", name, port_num);
    out->active_mtu = IBV_MTU_4096;
    return 0;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    struct ibv_pd *domain = create(context, sizeof *domain);
    domain->context = context;
    return domain;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
    return destroy(pd->context, pd);
}

const struct region *find_region(const struct ibv_pd *domain, uint32_t key, uint64_t address,
                                 uint64_t bytes, unsigned access)
{
    const struct region *region = adapter.regions;
    bool remote = access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ);
    while (region && key != (remote ? region->it.rkey : region->it.lkey))
        region = region->next;
    if (!region || region->it.pd != domain || (region->access & access) != access)
        return NULL;
    uint64_t offset = address - (uintptr_t)region->it.addr;
    return offset <= region->it.length && bytes <= region->it.length - offset ? region : NULL;
}

static struct ibv_mr *add_region(struct ibv_pd *pd, void *addr, size_t length, int access,
                                 int dma_buf, uint64_t offset)
{
    static uint32_t keys;
    char *view = NULL;
    if (has_fault(pd->context, "locked")) {
        errno = ENOMEM;
        return NULL;
    }
    if (is_on_gpu(addr) && !(view = gpu_map(pd->context, addr, length, dma_buf, offset)))
        return NULL;
    struct region *region = create(pd->context, sizeof *region);
    lock();
    keys += 2;
    *region = (struct region){ { pd->context, pd, addr, length, 0, keys, keys + 1 },
                               adapter.regions,
                               (unsigned)access,
                               view };
    adapter.regions = region;
    unlock(0);
    return &region->it;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
    return add_region(pd, addr, length, access, -1, 0);
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
                                 int fd, int access)
{
    REQUIRE(fd >= 0 && is_on_gpu((void *)(uintptr_t)iova));
    return add_region(pd, (void *)(uintptr_t)iova, length, access, fd, offset);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    lock();
    struct region **at = &adapter.regions;
    while (&(*at)->it != mr)
        at = &(*at)->next;
    *at = (*at)->next;
    unlock(0);
    if (((struct region *)mr)->view)
        gpu_unmap((struct region *)mr);
    return destroy(mr->context, mr);
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    int fd = eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE);
    if (fd < 0)
        return NULL;
    struct ibv_comp_channel *channel = create(context, sizeof *channel + sizeof(struct ibv_cq *));
    *channel = (struct ibv_comp_channel){ .context = context, .fd = fd };
    return channel;
}

/* A channel has one queue, whose address follows it. */
static struct ibv_cq **queue_of(struct ibv_comp_channel *channel)
{
    return (struct ibv_cq **)(channel + 1);
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    REQUIRE(!*queue_of(channel));
    close(channel->fd);
    return destroy(channel->context, channel);
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                             struct ibv_comp_channel *channel, int comp_vector)
{
    (void)cq_context, (void)comp_vector;
    struct ibv_cq *queue = create(context, sizeof(struct completions));
    *queue = (struct ibv_cq){ .context = context, .channel = channel, .cqe = cqe };
    return *queue_of(channel) = queue;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
    REQUIRE(((struct completions *)cq)->unacknowledged == 0);
    *queue_of(cq->channel) = NULL;
    free(((struct completions *)cq)->entries.items);
    return destroy(cq->context, cq);
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
    eventfd_t ignored;
    if (eventfd_read(channel->fd, &ignored) != 0)
        return -1;
    *cq = *queue_of(channel);
    *cq_context = NULL;
    ((struct completions *)*cq)->unacknowledged++;
    return 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int nevents)
{
    ((struct completions *)cq)->unacknowledged -= nevents;
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
    struct receives *all = create(pd->context, sizeof *all);
    all->it.context = pd->context;
    all->depth = srq_init_attr->attr.max_wr;
    return &all->it;
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
    free(((struct receives *)srq)->posted.items);
    return destroy(srq->context, srq);
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    static uint32_t slot;
    if (has_fault(pd->context, "full")) {
        errno = ENOSPC;
        return NULL;
    }
    REQUIRE(qp_init_attr->sq_sig_all && qp_init_attr->cap.max_inline_data <= INLINE_BYTES);
    struct pair *pair = create(pd->context, sizeof *pair);
    lock();
    for (size_t tries = 0; adapter.pairs[slot = (slot + 1) % WF_LENGTH(adapter.pairs)]; tries++)
        REQUIRE(tries < WF_LENGTH(adapter.pairs));
    pair->it = (struct ibv_qp){ .context = pd->context,
                                .pd = pd,
                                .send_cq = qp_init_attr->send_cq,
                                .recv_cq = qp_init_attr->recv_cq,
                                .srq = qp_init_attr->srq,
                                .qp_num = (uint32_t)getpid() << PAIR_BITS | slot };
    pair->depth = qp_init_attr->cap.max_send_wr;
    adapter.pairs[slot] = pair;
    unlock(0);
    return &pair->it;
}

void break_pair(struct pair *pair, enum ibv_wc_status status)
{
    pair->it.state = IBV_QPS_ERR;
    for (size_t i = 0; i < pair->sends.count; i++)
        complete(pair->it.send_cq, (struct ibv_wc){ .wr_id = pair->sends.items[i].request.wr_id,
                                                    .status = i ? IBV_WC_WR_FLUSH_ERR : status });
    pair->sends.count = 0;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    struct pair *pair = (struct pair *)qp;
    const struct ibv_ah_attr *path = &pair->to.ah_attr;
    lock();
    REQUIRE(attr_mask & IBV_QP_STATE);
    REQUIRE(attr->qp_state == IBV_QPS_ERR || attr->qp_state == qp->state + 1);
    qp->state = attr->qp_state;
    if (qp->state == IBV_QPS_INIT) {
        pair->access = attr->qp_access_flags;
    } else if (qp->state == IBV_QPS_RTR) {
        pair->to = *attr;
        pair->next_in = attr->rq_psn;
    } else if (qp->state == IBV_QPS_RTS) {
        pair->next_out = attr->sq_psn;
        pair->patience_ns =
            attr->timeout ? (attr->retry_cnt + 1ULL) << (12 + attr->timeout) : ~0ULL;
        trace("event=connect device=%s peer=%u lid=%u global=%u index=%u to=%u level=%u class=%u "
              "timeout=%u retries=%u\n",
              qp->context->device->name, pair->to.dest_qp_num >> PAIR_BITS, path->dlid,
              path->is_global, path->grh.sgid_index, path->grh.dgid.raw[14], path->sl,
              path->grh.traffic_class, attr->timeout, attr->retry_cnt);
    } else if (qp->state == IBV_QPS_ERR) {
        break_pair(pair, IBV_WC_WR_FLUSH_ERR);
    }
    return unlock(0);
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    struct pair *pair = (struct pair *)qp;
    lock();
    adapter.pairs[qp->qp_num % WF_LENGTH(adapter.pairs)] = NULL;
    for (size_t i = 0; i < pair->unplaced.count; i++)
        free(pair->unplaced.items[i]);
    free(pair->unplaced.items);
    free(pair->sends.items);
    return unlock(destroy(qp->context, pair));
}
