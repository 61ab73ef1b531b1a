/* standin/wire.c: the thread that moves packets. Each is repeated until it is answered. */
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "standin.h"

#define PACKET_BYTES (64 * WF_KIB)
#define REPEAT_NS (4 * WF_MS)
#define BUSY_NS (200 * WF_US) /* after a full socket; also the most that a lane is held back */

struct packet {
    enum { WRITE, SEND, ANSWER, NOBODY } kind;
    uint32_t from, to, number, key, immediate, bytes;
    enum ibv_wc_status status;
    uint64_t address;
    char isolated[IBV_SYSFS_NAME_MAX]; /* the name that the receiving device must have, or "" */
    char data[];
};

static struct {
    pthread_mutex_t lock;
    int holders, socket, wake_fd;
    pthread_t thread;
    bool stopping; /* under the adapter's lock */
    struct packet *packet;
    unsigned seed;
} wire = { .lock = PTHREAD_MUTEX_INITIALIZER };

static struct sockaddr_un address_of(uint32_t pid)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    snprintf(address.sun_path, sizeof address.sun_path, "%s/%u", getenv("STANDIN_WIRE"), pid);
    return address;
}

/* Gives 0, or a value of errno. */
static int emit(const struct packet *packet)
{
    struct sockaddr_un to = address_of(packet->to >> PAIR_BITS);
    return sendto(wire.socket, packet, sizeof *packet + packet->bytes, MSG_DONTWAIT,
                  (struct sockaddr *)&to, sizeof to) < 0
               ? errno
               : 0;
}

static void note_loss(struct pair *pair)
{
    if (!pair->lost_since_ns)
        pair->lost_since_ns = wf_now_ns();
    else if (wf_now_ns() - pair->lost_since_ns > pair->patience_ns)
        break_pair(pair, IBV_WC_RETRY_EXC_ERR);
}

static const struct region *target_of(const struct pair *pair, const struct packet *packet)
{
    return find_region(pair->it.pd, packet->key, packet->address, packet->bytes,
                       IBV_ACCESS_REMOTE_WRITE);
}

static void place_writes(struct pair *pair)
{
    for (size_t i = 0; i < pair->unplaced.count; i++) {
        struct packet *write = pair->unplaced.items[i];
        const struct region *target = target_of(pair, write);
        if (target && target->view)
            gpu_write(target, write->address, write->data, write->bytes);
        else if (target)
            memcpy(reach(target, write->address), write->data, write->bytes);
        free(write);
    }
    pair->unplaced.count = 0;
}

static void complete_first(struct pair *pair)
{
    struct send *send = pair->sends.items;
    pair->sent_bytes = 0;
    complete(pair->it.send_cq, (struct ibv_wc){ .wr_id = send->request.wr_id });
    memmove(send, send + 1, --pair->sends.count * sizeof *send);
}

/* With relaxed ordering, it flushes nothing. */
static void read_own(struct pair *pair)
{
    const struct send *send = pair->sends.items;
    uint64_t address = send->request.wr.rdma.remote_addr, bytes = send->part.length;
    const struct region *source = find_region(pair->it.pd, send->request.wr.rdma.rkey, address,
                                              bytes, IBV_ACCESS_REMOTE_READ);
    const struct region *target =
        find_region(pair->it.pd, send->part.lkey, send->part.addr, bytes, IBV_ACCESS_LOCAL_WRITE);
    REQUIRE(pair->to.dest_qp_num == pair->it.qp_num && pair->access & IBV_ACCESS_REMOTE_READ);
    REQUIRE(source && target && bytes > 0);
    if (has_fault(pair->it.context, "unread")) {
        break_pair(pair, IBV_WC_REM_ACCESS_ERR);
        return;
    }
    place_writes(pair);
    if (source->view && !(source->access & IBV_ACCESS_RELAXED_ORDERING))
        gpu_flush((struct context *)pair->it.context);
    memcpy(reach(target, send->part.addr), reach(source, address), bytes);
    if (getenv("STANDIN_TRACE_WRITES"))
        trace("event=read device=%s\n", pair->it.context->device->name);
    complete_first(pair);
    pair->due_ns = wf_now_ns() + BUSY_NS;
}

/* Only a packet that is known to be lost counts against the timeout, so load causes no error. */
static void transmit(struct pair *pair)
{
    const struct send *send = pair->sends.items;
    const struct ibv_context *context = pair->it.context;
    struct packet *packet = wire.packet;
    bool write = send->request.opcode == IBV_WR_RDMA_WRITE;
    bool inlined = send->request.send_flags & IBV_SEND_INLINE;
    REQUIRE(write || send->request.opcode == IBV_WR_SEND_WITH_IMM);
    const struct region *source =
        find_region(pair->it.pd, send->part.lkey, send->part.addr, send->part.length, 0);
    REQUIRE(inlined || send->part.length == 0 || source);
    *packet = (struct packet){
        .kind = write ? WRITE : SEND,
        .from = pair->it.qp_num,
        .to = pair->to.dest_qp_num,
        .number = pair->next_out,
        .key = send->request.wr.rdma.rkey,
        .immediate = send->request.imm_data,
        .bytes = (uint32_t)wf_min(send->part.length - pair->sent_bytes, PACKET_BYTES),
        .address = send->request.wr.rdma.remote_addr + pair->sent_bytes,
    };
    if (packet->bytes > 0)
        memcpy(packet->data,
               (inlined ? send->inlined : reach(source, send->part.addr)) + pair->sent_bytes,
               packet->bytes);
    if (write && has_fault(context, "garbling"))
        packet->data[packet->bytes - 1] ^= 1;
    if (has_fault(context, "isolated"))
        memcpy(packet->isolated, context->device->name, sizeof packet->isolated);
    bool lost = has_fault(context, "mute") ||
                (packet->bytes > 1024 && has_fault(context, "narrow")) ||
                (packet->from == packet->to && has_fault(context, "loopless"));
    int code = lost ? ENOENT : emit(packet);
    pair->due_ns = wf_now_ns() + (code == EAGAIN ? BUSY_NS : REPEAT_NS);
    if (code && code != EAGAIN)
        note_loss(pair);
}

static void take_answer(struct pair *pair, const struct packet *packet)
{
    struct send *send = pair->sends.items;
    if (pair->sends.count == 0 || packet->number != pair->next_out)
        return;
    if (packet->kind == NOBODY) {
        note_loss(pair);
        return;
    }
    if (packet->status != IBV_WC_SUCCESS) {
        break_pair(pair, packet->status);
        return;
    }
    pair->next_out++;
    pair->lost_since_ns = 0;
    pair->due_ns = rand_r(&wire.seed) % 4 ? 0 : wf_now_ns() + BUSY_NS;
    if ((pair->sent_bytes += PACKET_BYTES) < send->part.length)
        return;
    const struct region *source =
        find_region(pair->it.pd, send->part.lkey, send->part.addr, send->part.length, 0);
    if (source && send->request.opcode == IBV_WR_RDMA_WRITE && getenv("STANDIN_TRACE_WRITES"))
        trace("event=write device=%s bytes=%u in_place=%d from=%s\n",
              pair->it.context->device->name, send->part.length,
              (source->access & IBV_ACCESS_REMOTE_WRITE) != 0, source->view ? "gpu" : "host");
    complete_first(pair);
}

/* False if no receive is posted. */
static bool deliver(struct pair *pair, const struct packet *packet)
{
    struct receives *receives = (struct receives *)pair->it.srq;
    if (receives->posted.count == 0)
        return false;
    place_writes(pair);
    struct receive into = receives->posted.items[--receives->posted.count];
    REQUIRE(packet->bytes <= into.part.length);
    REQUIRE(find_region(pair->it.pd, into.part.lkey, into.part.addr, into.part.length,
                        IBV_ACCESS_LOCAL_WRITE));
    memcpy((void *)(uintptr_t)into.part.addr, packet->data, packet->bytes);
    complete(pair->it.recv_cq, (struct ibv_wc){ .wr_id = into.id,
                                                .opcode = IBV_WC_RECV,
                                                .byte_len = packet->bytes,
                                                .imm_data = packet->immediate,
                                                .qp_num = pair->it.qp_num,
                                                .wc_flags = IBV_WC_WITH_IMM });
    return true;
}

static void take_request(struct pair *pair, const struct packet *packet)
{
    if (packet->number != pair->next_in) {
        pair->answer_due = true;
        return;
    }
    if (packet->kind == SEND && !deliver(pair, packet))
        return;
    pair->next_in++;
    pair->answer_due = true;
    if (packet->kind == WRITE && !target_of(pair, packet)) {
        pair->answer = IBV_WC_REM_ACCESS_ERR;
        break_pair(pair, IBV_WC_WR_FLUSH_ERR);
    } else if (packet->kind == WRITE) {
        struct packet *copy = malloc(sizeof *packet + packet->bytes);
        REQUIRE(copy && WF_ARRAY_RESERVE(pair->unplaced, 1));
        pair->unplaced.items[pair->unplaced.count++] =
            memcpy(copy, packet, sizeof *packet + packet->bytes);
    }
}

static void take(const struct packet *packet)
{
    struct pair *pair = adapter.pairs[packet->to % WF_LENGTH(adapter.pairs)];
    bool request = packet->kind == WRITE || packet->kind == SEND;
    REQUIRE(!request || !pair || pair->it.state >= IBV_QPS_RTR);
    bool heard =
        pair && pair->it.state != IBV_QPS_ERR && pair->to.dest_qp_num == packet->from &&
        (!packet->isolated[0] || !strcmp(packet->isolated, pair->it.context->device->name));
    if (heard)
        (request ? take_request : take_answer)(pair, packet);
    else if (request)
        emit(&(struct packet){
            .kind = NOBODY, .from = packet->to, .to = packet->from, .number = packet->number });
}

/* Returns how long it may sleep. */
static uint64_t serve(void)
{
    uint64_t sleep_ns = WF_SECOND;
    while (recv(wire.socket, wire.packet, sizeof *wire.packet + PACKET_BYTES, MSG_DONTWAIT) > 0)
        take(wire.packet);
    for (size_t slot = 0; slot < WF_LENGTH(adapter.pairs); slot++) {
        struct pair *pair = adapter.pairs[slot];
        if (!pair)
            continue;
        if (pair->answer_due)
            pair->answer_due = emit(&(struct packet){ .kind = ANSWER,
                                                      .from = pair->it.qp_num,
                                                      .to = pair->to.dest_qp_num,
                                                      .number = pair->next_in - 1,
                                                      .status = pair->answer }) == EAGAIN;
        uint64_t now_ns = wf_now_ns();
        if (pair->sends.count > 0 && pair->due_ns <= now_ns)
            (pair->sends.items->request.opcode == IBV_WR_RDMA_READ ? read_own : transmit)(pair);
        if (pair->sends.count > 0 || pair->answer_due)
            sleep_ns = wf_min(sleep_ns, pair->answer_due ? BUSY_NS : pair->due_ns - now_ns);
    }
    return sleep_ns;
}

static void *run(void *unused)
{
    for (eventfd_t ignored;; eventfd_read(wire.wake_fd, &ignored)) {
        pthread_mutex_lock(&adapter.lock);
        bool stopping = wire.stopping;
        struct timespec timeout = wf_timespec(serve());
        pthread_mutex_unlock(&adapter.lock);
        if (stopping)
            return unused;
        ppoll((struct pollfd[]){ { wire.socket, POLLIN, 0 }, { wire.wake_fd, POLLIN, 0 } }, 2,
              &timeout, NULL);
    }
}

void wire_wake(void)
{
    eventfd_write(wire.wake_fd, 1);
}

void wire_hold(void)
{
    struct sockaddr_un address = address_of((uint32_t)getpid());
    struct wf_error err;
    pthread_mutex_lock(&wire.lock);
    if (wire.holders++ == 0) {
        wire.stopping = false;
        wire.packet = malloc(sizeof *wire.packet + PACKET_BYTES);
        wire.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        wire.socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
        unlink(address.sun_path);
        REQUIRE(wire.packet && wire.wake_fd >= 0 && wire.socket >= 0);
        /* What a stopped peer leaves unread counts against it, and must not hold up the others. */
        setsockopt(wire.socket, SOL_SOCKET, SO_SNDBUFFORCE, &(int){ 64 << 20 }, sizeof(int));
        REQUIRE(bind(wire.socket, (struct sockaddr *)&address, sizeof address) == 0);
        REQUIRE(wf_thread_start(&wire.thread, "stand-in", run, NULL, &err) == WF_OK);
    }
    pthread_mutex_unlock(&wire.lock);
}

void wire_release(void)
{
    pthread_mutex_lock(&wire.lock);
    if (--wire.holders == 0) {
        pthread_mutex_lock(&adapter.lock);
        wire.stopping = true;
        pthread_mutex_unlock(&adapter.lock);
        wire_wake();
        pthread_join(wire.thread, NULL);
        close(wire.socket);
        close(wire.wake_fd);
        free(wire.packet);
    }
    pthread_mutex_unlock(&wire.lock);
}
