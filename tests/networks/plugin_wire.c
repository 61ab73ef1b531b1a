/* plugin_wire.c: the test plugin's connections. One lock guards them all. */
#include <errno.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <unistd.h>

#include "mischief.h"
#include "plugin.h"

#define MAX_REQUESTS 8
#define REMOTE_ERROR 6

struct request {
    struct connection *connection; /* NULL once `test` has said that it is done */
    char *data, *copy;             /* a send's bytes when it was posted */
    uint64_t bytes;
    bool done;
};

struct connection {
    enum { LISTENER = 1, SENDER, RECEIVER } kind;
    int fd, regions;
    bool broken;
    unsigned aborts; /* when it was made */
    struct request requests[MAX_REQUESTS];
    uint64_t posted, served;
    char *held; /* messages, each after its length, between the socket and the requests */
    size_t held_bytes;
    struct connection *next_sender;
};

struct region {
    struct connection *connection;
    char *base;
    size_t bytes;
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

int wire_register(void *connection, void *data, size_t bytes, int kind, void **region)
{
    ENTER("regMr");
    struct region *it = *region = malloc(sizeof *it);
    RULE(it && kind == WF_PLUGIN_HOST_MEMORY && bytes > 0);
    *it = (struct region){ connection, data, bytes };
    it->connection->regions++;
    return unlock(0);
}

int wire_deregister(void *connection, void *region)
{
    pthread_mutex_lock(&lock);
    struct region *it = region;
    RULE(it->connection == connection);
    it->connection->regions--;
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
    RULE(!request->connection);
    if (one_in(4))
        return NULL;
    connection->posted++;
    *request = (struct request){ .connection = connection, .data = data, .bytes = bytes };
    return request;
}

int wire_send(void *sender, void *data, size_t bytes, int tag, void *region, void **request)
{
    ENTER("isend");
    RULE(((struct connection *)sender)->kind == SENDER && tag == 0);
    RULE(bytes <= SMALL_BYTES || !is_due("small"));
    struct request *it = *request = post(sender, data, bytes, region);
    if (it && (it->copy = malloc(bytes)))
        memcpy(it->copy, data, bytes);
    return unlock(0);
}

int wire_receive(void *receiver, int count, void **data, size_t *bytes, int *tags, void **regions,
                 void **request)
{
    ENTER("irecv");
    RULE(((struct connection *)receiver)->kind == RECEIVER && count == 1 && *tags == 0 &&
         !*request);
    if ((*request = post(receiver, *data, *bytes, *regions)))
        memset(*data, 0xEE, *bytes < 256 ? *bytes : 256);
    return unlock(0);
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
    RULE(request->copy && memcmp(request->copy, request->data, request->bytes) == 0);
    if (request->bytes > 1000 && is_due("corrupt"))
        request->copy[request->bytes / 2] ^= 1;
    if (!is_due("swallow")) {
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
    for (struct connection *sender = senders; sender; sender = sender->next_sender)
        if (one_in(2))
            push(sender);
    while (connection->served < connection->posted && !one_in(3))
        (connection->kind == SENDER ? serve_send : serve_receive)(connection);
    if ((connection->broken && !it->done) || connection->aborts != aborts)
        return unlock(REMOTE_ERROR);
    if ((*done = it->done && !one_in(4))) {
        *sizes = (int)it->bytes;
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
    for (int i = 0; i < MAX_REQUESTS; i++) {
        aborts += it->requests[i].connection != NULL;
        free(it->requests[i].copy);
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
