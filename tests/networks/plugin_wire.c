/* plugin_wire.c: the test plugin's connections. One lock guards them all. */
#include <errno.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <unistd.h>

#include "gpu_memory.h"
#include "mischief.h"
#include "plugin.h"

#define MAX_REQUESTS 8
#define REMOTE_ERROR 6

struct request {
    struct connection *connection; /* NULL once `test` has said that it is done */
    char *data, *copy;             /* a send's bytes when it was posted */
    const struct region *region;
    uint64_t bytes;
    bool done;
    bool is_flush; /* then it is on the heap, and `copy` is what it will show */
    struct request *next_unflushed;
};

struct connection {
    enum { LISTENER = 1, SENDER, RECEIVER } kind;
    int fd, regions, open; /* the last counts requests */
    bool broken;
    unsigned aborts; /* when it was made */
    struct request requests[MAX_REQUESTS];
    uint64_t posted, served;
    struct request *unflushed; /* the flushes that receives have called for */
    char *held; /* messages, each after its length, between the socket and the requests */
    size_t held_bytes;
    struct connection *next_sender;
};

struct region {
    struct connection *connection;
    char *base;
    size_t bytes;
    struct gpu_range gpu;
};

struct handle {
    struct sockaddr_in address;
    int attempts; /* the caller must bring the same handle each time */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct connection *senders;
static unsigned aborts;

static int unlock(int result)
{
    pthread_mutex_unlock(&lock);
    return result;
}

int refusal(const char *call)
{
    pthread_mutex_lock(&lock);
    bool due = unlock(is_due(call));
    if (due)
        logger(WF_PLUGIN_WARNING, 0, __FILE__, __LINE__, "%s was told to fail", call);
    return due ? SYSTEM_ERROR : 0;
}

#define ENTER(call)                \
    do {                           \
        if (refusal(call))         \
            return SYSTEM_ERROR;   \
        pthread_mutex_lock(&lock); \
    } while (0)

static struct connection *create(int kind, int fd)
{
    struct connection *connection = calloc(1, sizeof *connection);
    RULE(connection);
    *connection = (struct connection){ .kind = kind, .fd = fd, .aborts = aborts };
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    return connection;
}

static struct sockaddr_in own_address(void)
{
    struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 } };
    const char *chosen = getenv("NCCL_SOCKET_IFNAME");
    const char *name = chosen ? chosen : "eth0"; /* Only tests in namespaces leave it unset. */
    struct ifaddrs *all;
    if (getifaddrs(&all) != 0)
        return address;
    for (const struct ifaddrs *it = all; it; it = it->ifa_next)
        if (it->ifa_addr && it->ifa_addr->sa_family == AF_INET && !strcmp(it->ifa_name, name))
            memcpy(&address, it->ifa_addr, sizeof address);
    freeifaddrs(all);
    return address;
}

int wire_listen(void *handle, void **listener)
{
    ENTER("listen");
    struct handle mine = { .address = own_address() };
    struct sockaddr *address = (struct sockaddr *)&mine.address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return unlock(SYSTEM_ERROR);
    if (bind(fd, address, sizeof mine.address) || listen(fd, 1) ||
        getsockname(fd, address, &(socklen_t){ sizeof mine.address })) {
        close(fd);
        return unlock(SYSTEM_ERROR);
    }
    memset(handle, 0xA5, WF_PLUGIN_HANDLE_BYTES);
    memcpy(handle, &mine, sizeof mine);
    *listener = create(LISTENER, fd);
    return unlock(0);
}

int wire_connect(void *handle, void **sender)
{
    ENTER("connect");
    struct handle theirs;
    memcpy(&theirs, handle, sizeof theirs);
    RULE(((unsigned char *)handle)[WF_PLUGIN_HANDLE_BYTES - 1] == 0xA5 && theirs.attempts < 3);
    theirs.attempts++;
    memcpy(handle, &theirs, sizeof theirs);
    *sender = NULL;
    if (theirs.attempts < 3)
        return unlock(0);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return unlock(SYSTEM_ERROR);
    struct connection *connection = *sender = create(SENDER, fd);
    connection->broken = connect(fd, (struct sockaddr *)&theirs.address, sizeof theirs.address) &&
                         errno != EINPROGRESS;
    connection->next_sender = senders;
    senders = connection;
    return unlock(0);
}

int wire_accept(void *listener, void **receiver, void **for_kernels)
{
    ENTER("accept");
    const struct connection *it = listener;
    RULE(it->kind == LISTENER && for_kernels);
    int fd = one_in(2) ? -1 : accept4(it->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    *receiver = fd < 0 ? NULL : create(RECEIVER, fd);
    return unlock(0);
}

static int enroll(void *connection, void *data, size_t bytes, int kind, uint64_t offset,
                  int dma_buf, void **region)
{
    RULE(bytes > 0 &&
         (kind == WF_PLUGIN_GPU_MEMORY || (kind == WF_PLUGIN_HOST_MEMORY && dma_buf < 0)));
    if (kind == WF_PLUGIN_GPU_MEMORY && is_due("blind"))
        return SYSTEM_ERROR;
    struct region *it = *region = malloc(sizeof *it);
    RULE(it);
    *it = (struct region){ .connection = connection, .base = data, .bytes = bytes };
    if (kind == WF_PLUGIN_GPU_MEMORY)
        it->gpu = gpu_map(data, bytes, dma_buf, offset);
    it->connection->regions++;
    return 0;
}

int wire_register(void *connection, void *data, size_t bytes, int kind, void **region)
{
    ENTER("regMr");
    return unlock(enroll(connection, data, bytes, kind, 0, -1, region));
}

int wire_register_dma_buf(void *connection, void *data, size_t bytes, int kind, uint64_t offset,
                          int dma_buf, void **region)
{
    ENTER("regMrDmaBuf");
    RULE(dma_buf >= 0);
    return unlock(enroll(connection, data, bytes, kind, offset, dma_buf, region));
}

int wire_deregister(void *connection, void *region)
{
    pthread_mutex_lock(&lock);
    struct region *it = region;
    RULE(it->connection == connection);
    it->connection->regions--;
    gpu_unmap(&it->gpu);
    free(it);
    return unlock(0);
}

/* NULL for "try again". */
static struct request *post(struct connection *connection, char *data, size_t bytes,
                            const struct region *region)
{
    struct request *request = &connection->requests[connection->posted % MAX_REQUESTS];
    RULE(region->connection == connection && data >= region->base &&
         data + bytes <= region->base + region->bytes);
    RULE(!request->connection && connection->open < MAX_REQUESTS);
    if (one_in(4))
        return NULL;
    connection->posted++;
    connection->open++;
    *request = (struct request){
        .connection = connection, .data = data, .region = region, .bytes = bytes
    };
    return request;
}

static char *copy_of(const struct request *send)
{
    char *copy = malloc(send->bytes);
    RULE(copy);
    if (send->region->gpu.base)
        gpu_read(&send->region->gpu, copy, send->data, send->bytes);
    else
        memcpy(copy, send->data, send->bytes);
    return copy;
}

/* So that the peer misses the connection well before it misses the process. */
static void hang_up_and_exit(const struct connection *connection)
{
    shutdown(connection->fd, SHUT_RDWR);
    usleep(500000);
    _exit(0);
}

int wire_send(void *sender, void *data, size_t bytes, int tag, void *region, void **request)
{
    ENTER("isend");
    if (is_due("leave"))
        hang_up_and_exit(sender);
    RULE(((struct connection *)sender)->kind == SENDER && tag == 0);
    RULE(bytes <= SMALL_BYTES || !is_due("small"));
    struct request *it = *request = post(sender, data, bytes, region);
    if (it)
        it->copy = copy_of(it);
    return unlock(0);
}

int wire_receive(void *receiver, int count, void **data, size_t *bytes, int *tags, void **regions,
                 void **request)
{
    ENTER("irecv");
    RULE(((struct connection *)receiver)->kind == RECEIVER && count == 1 && *tags == 0 &&
         !*request);
    const struct region *region = *regions;
    if ((*request = post(receiver, *data, *bytes, region)) && !region->gpu.base)
        memset(*data, 0xEE, *bytes < 256 ? *bytes : 256);
    return unlock(0);
}

static void end_flush(struct request *flush)
{
    struct request **at = &flush->connection->unflushed;
    while (*at != flush)
        at = &(*at)->next_unflushed;
    *at = flush->next_unflushed;
    if (!is_due("astray"))
        gpu_write(&flush->region->gpu, flush->data, flush->copy, flush->bytes);
    free(flush->copy);
    free(flush);
}

int wire_flush(void *receiver, int count, void **data, int *bytes, void **regions, void **request)
{
    ENTER("iflush");
    struct connection *connection = receiver;
    struct request *flush = connection->unflushed;
    while (flush && flush->data != *data)
        flush = flush->next_unflushed;
    *request = flush;
    RULE(count == 1 && connection->open < MAX_REQUESTS && (flush || has_pointers("orderly")));
    if (!flush)
        return unlock(0);
    RULE(flush->region == *regions && flush->bytes == (uint64_t)*bytes);
    if (one_in(4)) {
        end_flush(flush);
        *request = NULL;
    } else {
        connection->open++;
    }
    return unlock(0);
}

static int test_flush(struct request *flush, int *done)
{
    if ((*done = one_in(16))) {
        flush->connection->open--;
        end_flush(flush);
    }
    return 0;
}

static void receive_on_gpu(const struct request *request, const char *data, size_t bytes)
{
    struct request *flush = malloc(sizeof *flush), **at = &request->connection->unflushed;
    RULE(flush);
    *flush = (struct request){ .connection = request->connection,
                               .data = request->data,
                               .copy = malloc(bytes),
                               .region = request->region,
                               .bytes = bytes,
                               .is_flush = true };
    RULE(flush->copy);
    memcpy(flush->copy, data, bytes);
    while (*at)
        at = &(*at)->next_unflushed;
    *at = flush;
    if (has_pointers("orderly"))
        end_flush(flush);
}

static void hold(struct connection *connection, const void *data, size_t bytes)
{
    char *held = realloc(connection->held, connection->held_bytes + bytes);
    RULE(held);
    memcpy(held + connection->held_bytes, data, bytes);
    connection->held = held;
    connection->held_bytes += bytes;
}

static void let_go(struct connection *connection, size_t bytes)
{
    connection->held_bytes -= bytes;
    memmove(connection->held, connection->held + bytes, connection->held_bytes);
}

static void serve_send(struct connection *sender)
{
    struct request *request = &sender->requests[sender->served++ % MAX_REQUESTS];
    char *now = copy_of(request);
    bool on_gpu = request->region->gpu.base;
    RULE(memcmp(request->copy, now, request->bytes) == 0);
    free(now);
    if (on_gpu && is_due("short"))
        request->bytes--;
    if (request->bytes > 1000 && is_due("corrupt"))
        request->copy[request->bytes / 2] ^= 1;
    if (on_gpu && is_due("stuck")) {
        logger(WF_PLUGIN_INFO, 0, __FILE__, __LINE__, "a send from the GPU is stuck");
    } else if (!is_due("swallow")) {
        hold(sender, &request->bytes, sizeof request->bytes);
        hold(sender, request->copy, request->bytes);
    }
    request->done = true;
}

static void push(struct connection *sender)
{
    ssize_t sent = sender->held_bytes == 0 ? 0
                                           : send(sender->fd, sender->held, sender->held_bytes,
                                                  MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent > 0)
        let_go(sender, (size_t)sent);
    sender->broken |= sent < 0 && errno != EAGAIN && errno != EINTR;
}

static void serve_receive(struct connection *receiver)
{
    static char chunk[1 << 18];
    struct request *request = &receiver->requests[receiver->served % MAX_REQUESTS];
    uint64_t bytes = 0;
    if (receiver->held_bytes >= sizeof bytes)
        memcpy(&bytes, receiver->held, sizeof bytes);
    if (receiver->held_bytes < sizeof bytes + bytes) {
        ssize_t got = recv(receiver->fd, chunk, sizeof chunk, MSG_DONTWAIT);
        if (got > 0)
            hold(receiver, chunk, (size_t)got);
        receiver->broken |= got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR);
        return;
    }
    RULE(bytes <= request->bytes);
    if (request->region->gpu.base)
        receive_on_gpu(request, receiver->held + sizeof bytes, bytes);
    else
        memcpy(request->data, receiver->held + sizeof bytes, bytes);
    let_go(receiver, sizeof bytes + bytes);
    request->bytes = bytes;
    request->done = true;
    receiver->served++;
}

int wire_test(void *request, int *done, int *sizes)
{
    ENTER("test");
    struct request *it = request;
    struct connection *connection = it->connection;
    RULE(connection);
    if (it->is_flush)
        return unlock(test_flush(it, done));
    for (struct connection *sender = senders; sender; sender = sender->next_sender)
        if (one_in(2))
            push(sender);
    while (connection->served < connection->posted && !one_in(3))
        (connection->kind == SENDER ? serve_send : serve_receive)(connection);
    if ((connection->broken && !it->done) || connection->aborts != aborts)
        return unlock(REMOTE_ERROR);
    if ((*done = it->done && !one_in(4))) {
        *sizes = (int)it->bytes;
        connection->open--;
        free(it->copy);
        *it = (struct request){ 0 };
    }
    return unlock(0);
}

int wire_close(void *connection)
{
    pthread_mutex_lock(&lock);
    struct connection *it = connection, **at = &senders;
    RULE(it->regions == 0);
    aborts += it->open > 0;
    for (int i = 0; i < MAX_REQUESTS; i++)
        free(it->requests[i].copy);
    for (struct request *flush; (flush = it->unflushed); free(flush)) {
        it->unflushed = flush->next_unflushed;
        free(flush->copy);
    }
    if (it->kind == RECEIVER && it->posted > 0 && it->aborts == aborts)
        logger(WF_PLUGIN_INFO, 0, __FILE__, __LINE__, "a receiver has closed in good order");
    if (it->kind == SENDER) {
        push(it);
        while (*at != it)
            at = &(*at)->next_sender;
        *at = it->next_sender;
    }
    close(it->fd);
    free(it->held);
    free(it);
    return unlock(0);
}
