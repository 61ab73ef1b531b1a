/* control/caller.c: piecing messages together from a socket. */
#include "control/caller.h"

#include <errno.h>
#include <unistd.h>

struct wf_caller wf_caller_make(int fd, const struct wf_key *pass)
{
    return (struct wf_caller){ .fd = fd, .pass = *pass, .passed_fd = -1 };
}

void wf_caller_clear(struct wf_caller *caller)
{
    if (caller->passed_fd >= 0)
        close(caller->passed_fd);
    wf_message_destroy(caller->message);
}

/* Reads until `got` reaches `end`; the byte at `start` belongs at `into`. */
static bool fill(struct wf_caller *caller, void *into, size_t start, size_t end)
{
    while (caller->got < end) {
        int fd;
        ssize_t got = wf_socket_receive(caller->fd, (char *)into + (caller->got - start),
                                        end - caller->got, &fd);
        if (got <= 0) {
            caller->ended = got == 0 || (errno != EAGAIN && errno != EINTR);
            errno = 0;
            return false;
        }
        caller->got += (size_t)got;
        if (fd >= 0 && caller->passed_fd >= 0)
            close(fd);
        else if (fd >= 0)
            caller->passed_fd = fd;
    }
    return true;
}

static bool is_proven(struct wf_caller *caller)
{
    if (!caller->proven && fill(caller, &caller->offered, 0, sizeof caller->offered)) {
        caller->proven = wf_key_equal(&caller->offered, &caller->pass);
        caller->ended = caller->junk = !caller->proven;
        caller->got = 0;
    }
    return caller->proven;
}

struct wf_message *wf_caller_read(struct wf_caller *caller)
{
    const size_t head = sizeof caller->frame;
    errno = 0;
    if (caller->ended || !is_proven(caller) || !fill(caller, &caller->frame, 0, head))
        return NULL;
    caller->ended = caller->junk = caller->frame.bytes > WF_MAX_MESSAGE_BYTES;
    if (!caller->ended && !caller->message)
        caller->message = wf_message_create(&caller->frame, NULL);
    struct wf_message *message = caller->message;
    if (!message || !fill(caller, message->body, head, head + caller->frame.bytes))
        return NULL;
    message->fd = caller->passed_fd;
    caller->message = NULL;
    caller->passed_fd = -1;
    caller->got = 0;
    return message;
}
