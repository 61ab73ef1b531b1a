/* control/wire.c: messages, keys and the socket calls beneath the control thread. */
#include "control/wire.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/thread.h"

static_assert(offsetof(struct wf_message, body) ==
                  offsetof(struct wf_message, frame) + sizeof(struct wf_frame),
              "a frame and its body are sent as one");

struct wf_message *wf_message_create(const struct wf_frame *frame, const void *body)
{
    struct wf_message *message = malloc(sizeof *message + frame->bytes);
    if (!message)
        return NULL;
    message->next = NULL;
    message->fd = -1;
    message->sent = 0;
    message->frame = *frame;
    message->frame.step[WF_STEP_BYTES - 1] = '\0';
    if (body)
        memcpy(message->body, body, frame->bytes);
    return message;
}

void wf_message_destroy(struct wf_message *message)
{
    if (message && message->fd >= 0)
        close(message->fd);
    free(message);
}

bool wf_message_error(const struct wf_message *message, struct wf_error *out)
{
    if (message->frame.bytes != sizeof *out)
        return false;
    memcpy(out, message->body, sizeof *out);
    wf_error_sanitize(out);
    return true;
}

enum wf_cause wf_random_fill(void *out, size_t bytes, struct wf_error *err)
{
    ssize_t got;
    while ((got = getrandom(out, bytes, 0)) < 0 && errno == EINTR) {
    }
    return got == (ssize_t)bytes ? WF_OK : wf_fail_errno(err, "cannot get random bytes");
}

bool wf_key_equal(const struct wf_key *a, const struct wf_key *b)
{
    unsigned difference = 0;
    for (size_t i = 0; i < sizeof a->bytes; i++)
        difference |= a->bytes[i] ^ b->bytes[i];
    return difference == 0;
}

socklen_t wf_socket_name(const struct wf_key *name, struct sockaddr_un *out)
{
    *out = (struct sockaddr_un){ .sun_family = AF_UNIX, .sun_path = "\0weft-" };
    static const char digits[] = "0123456789abcdef";
    char *end = out->sun_path + 1 + strlen(out->sun_path + 1);
    for (size_t i = 0; i < sizeof name->bytes; i++) {
        *end++ = digits[name->bytes[i] / 16];
        *end++ = digits[name->bytes[i] % 16];
    }
    return (socklen_t)(end - (char *)out);
}

int wf_socket_listen(const struct wf_key *name)
{
    struct sockaddr_un address;
    socklen_t bytes = wf_socket_name(name, &address);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || (bind(fd, (struct sockaddr *)&address, bytes) == 0 && listen(fd, INT32_MAX) == 0))
        return fd;
    int code = errno;
    close(fd);
    errno = code;
    return -1;
}

int wf_socket_accept(int listener)
{
    int fd;
    do
        fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    while (fd < 0 && (errno == ECONNABORTED || errno == EPROTO));
    if (fd < 0 && errno != EAGAIN) { /* Linux reports a full table even when nobody is calling. */
        int code = errno;
        errno = poll(&(struct pollfd){ listener, POLLIN, 0 }, 1, 0) == 0 ? EAGAIN : code;
    }
    return fd;
}

bool wf_socket_is_ours(int socket)
{
    struct ucred peer;
    socklen_t bytes = sizeof peer;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &bytes) == 0 && peer.uid == geteuid();
}

union fd_space {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

ssize_t wf_socket_send(int socket, const void *data, size_t bytes, int fd)
{
    union fd_space space = { .bytes = { 0 } };
    struct iovec part = { (void *)data, bytes };
    struct msghdr header = { .msg_iov = &part, .msg_iovlen = 1 };
    if (fd >= 0) {
        space.header.cmsg_len = CMSG_LEN(sizeof fd);
        space.header.cmsg_level = SOL_SOCKET;
        space.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&space.header), &fd, sizeof fd);
        header.msg_control = &space;
        header.msg_controllen = sizeof space;
    }
    return sendmsg(socket, &header, MSG_DONTWAIT | MSG_NOSIGNAL);
}

ssize_t wf_socket_receive(int socket, void *data, size_t bytes, int *fd)
{
    union fd_space space = { .bytes = { 0 } };
    struct iovec part = { data, bytes };
    /* Room for exactly one descriptor: the kernel closes any more. */
    struct msghdr header = { .msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = &space,
                             .msg_controllen = CMSG_LEN(sizeof *fd) };
    ssize_t got = recvmsg(socket, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    *fd = -1;
    if (got > 0 && header.msg_controllen > 0 && space.header.cmsg_type == SCM_RIGHTS &&
        space.header.cmsg_len == CMSG_LEN(sizeof *fd))
        memcpy(fd, CMSG_DATA(&space.header), sizeof *fd);
    return got;
}

void wf_socket_send_message(int socket, const struct wf_frame *frame, const void *body)
{
    if (wf_socket_send(socket, frame, sizeof *frame, -1) > 0 && frame->bytes > 0)
        wf_socket_send(socket, body, frame->bytes, -1);
}

struct last_words {
    const struct wf_process *process;
    const struct wf_frame *frame;
    const void *body;
    bool found;
};

/* False if there was no socket to be had. */
static bool speak(struct last_words *words)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    struct sockaddr_un name;
    socklen_t name_bytes = wf_socket_name(&words->process->name, &name);
    words->found = connect(fd, (struct sockaddr *)&name, name_bytes) == 0;
    if (words->found && wf_socket_is_ours(fd) &&
        wf_socket_send(fd, &words->process->pass, sizeof(struct wf_key), -1) > 0)
        wf_socket_send_message(fd, words->frame, words->body);
    close(fd);
    return true;
}

static void speak_again(void *words)
{
    speak(words);
}

struct errand {
    void (*run)(void *);
    void *argument;
};

/* The limit on descriptors holds for each table, and a thread can swap its own for an empty one. */
static void *run_errand(void *pointer)
{
    enum { CLOSE_RANGE_CALL = 436, UNSHARE_FIRST = 2 }; /* the same on x86-64 and arm64 */
    const struct errand *errand = pointer;
    if (syscall(CLOSE_RANGE_CALL, 0U, ~0U, UNSHARE_FIRST) == 0)
        errand->run(errand->argument);
    return NULL;
}

void wf_run_with_own_descriptors(void (*run)(void *), void *argument)
{
    struct errand errand = { run, argument };
    struct wf_error ignored;
    pthread_t thread;
    if (wf_thread_start(&thread, "weft-notice", run_errand, &errand, &ignored) == WF_OK)
        pthread_join(thread, NULL);
}

bool wf_send_last_words(const struct wf_process *process, const struct wf_frame *frame,
                        const void *body)
{
    struct last_words words = { process, frame, body, false };
    if (!speak(&words))
        wf_run_with_own_descriptors(speak_again, &words);
    return words.found;
}
