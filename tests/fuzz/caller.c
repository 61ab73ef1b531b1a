/* fuzz/caller.c: any stream of bytes and descriptors, however it is cut, gives just the messages
 * that it holds, none without the pass, and leaks no descriptor. */
#include <unistd.h>

#include "control/caller.h"
#include "fuzz.h"

static const struct wf_key pass = { "the secret pass" };

/* Returns where the next message starts. */
static size_t check(const struct wf_message *message, const uint8_t *stream, size_t at, size_t sent)
{
    const struct wf_frame *frame = &message->frame;
    assert(memcmp(stream, &pass, sizeof pass) == 0);
    assert(frame->bytes <= WF_MAX_MESSAGE_BYTES && at + sizeof *frame + frame->bytes <= sent);
    assert(memcmp(frame, stream + at, offsetof(struct wf_frame, step)) == 0);
    assert(memchr(frame->step, '\0', sizeof frame->step));
    assert(memcmp(message->body, stream + at + sizeof *frame, frame->bytes) == 0);
    return at + sizeof *frame + frame->bytes;
}

/* Whether what is left cannot be a message. */
static bool is_scrap(const uint8_t *rest, size_t bytes)
{
    struct wf_frame frame;
    if (bytes < sizeof frame)
        return true;
    memcpy(&frame, rest, sizeof frame);
    return frame.bytes > wf_min(bytes - sizeof frame, WF_MAX_MESSAGE_BYTES);
}

static int lowest_free_descriptor(void)
{
    int fd = dup(STDERR_FILENO);
    close(fd);
    return fd;
}

/* The first byte gives the size of the pieces, and the second which of them bring a descriptor. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    int ends[2];
    if (bytes < 2)
        return 0;
    const uint8_t *stream = data + 2;
    size_t length = bytes - 2, sent = 0, at = sizeof pass;
    int made = socketpair(AF_UNIX, SOCK_STREAM, 0, ends), lowest = lowest_free_descriptor();
    assert(made == 0);
    struct wf_caller caller = wf_caller_make(ends[0], &pass);
    for (unsigned piece = 0; sent < length && !caller.ended; piece++) {
        ssize_t took = wf_socket_send(ends[1], stream + sent, wf_min(data[0] + 1U, length - sent),
                                      data[1] >> piece % 8 & 1 ? STDERR_FILENO : -1);
        assert(took > 0);
        sent += (size_t)took;
        for (struct wf_message *message; (message = wf_caller_read(&caller));) {
            at = check(message, stream, at, sent);
            wf_message_destroy(message);
        }
    }
    assert(caller.ended == caller.junk);
    assert(!caller.proven || is_scrap(stream + at, length - at));
    shutdown(ends[1], SHUT_WR);
    struct wf_message *last = wf_caller_read(&caller);
    assert(!last && caller.ended);
    wf_caller_clear(&caller);
    assert(lowest_free_descriptor() == lowest);
    close(ends[0]);
    close(ends[1]);
    return 0;
}
