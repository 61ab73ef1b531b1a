/* control/dial.c: the attempts of a dial. */
#include "control/dial.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"

#define STAGGER_NS (250 * WF_MS)
#define KEEPALIVE_S 60 /* firewalls forget connections that are idle for some minutes */
/* Control messages fit any path, so they can report one that drops large packets. */
#define CONTROL_SEGMENT_BYTES 1200

#define STRANGER EPROTO

struct wf_dial wf_dial_make(const struct wf_process *process, bool for_data)
{
    return (struct wf_dial){ .process = *process, .since_ns = wf_now_ns(), .for_data = for_data };
}

static void fail(struct wf_attempt *attempt, int code)
{
    if (attempt->fd >= 0)
        close(attempt->fd);
    *attempt = (struct wf_attempt){ .fd = -1, .code = code };
}

static void start(struct wf_dial *dial, int index)
{
    union wf_socket_address address = wf_endpoints_get(&dial->process.endpoints, index);
    struct wf_attempt *attempt = &dial->attempts[index];
    int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    *attempt = (struct wf_attempt){ .fd = fd };
    if (fd >= 0 && !dial->for_data)
        setsockopt(fd, IPPROTO_TCP, TCP_MAXSEG, &(int){ CONTROL_SEGMENT_BYTES }, sizeof(int));
    if (fd < 0 || (connect(fd, &address.any, wf_socket_address_bytes(&address)) != 0 &&
                   errno != EINPROGRESS)) {
        fail(attempt, errno);
        return;
    }
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){ KEEPALIVE_S }, sizeof(int));
}

/* True once the secret is confirmed. */
static bool advance(struct wf_dial *dial, int index, bool expired)
{
    struct wf_attempt *attempt = &dial->attempts[index];
    const struct wf_process *process = &dial->process;
    const size_t name_bytes = sizeof process->name;
    size_t wanted = attempt->got < name_bytes ? name_bytes - attempt->got : 1;
    ssize_t got = recv(attempt->fd, attempt->heard + attempt->got, wanted, MSG_DONTWAIT);
    if (got < 0 && errno == EAGAIN) {
        attempt->open =
            attempt->open || poll(&(struct pollfd){ attempt->fd, POLLOUT, 0 }, 1, 0) > 0;
        if (expired && !attempt->open)
            fail(attempt, ETIMEDOUT);
    } else if (got <= 0) {
        /* A crowded listener drops a caller that is slow with the secret. */
        bool again = attempt->got == name_bytes && !expired;
        fail(attempt, got == 0 ? ECONNRESET : errno);
        if (again)
            start(dial, index);
    } else if ((attempt->got += (size_t)got) == name_bytes) {
        if (memcmp(attempt->heard, &process->name, name_bytes) != 0)
            fail(attempt, STRANGER);
        else
            wf_socket_send(attempt->fd, &process->pass, sizeof process->pass, -1);
    }
    return attempt->got > name_bytes;
}

int wf_dial_step(struct wf_dial *dial, bool expired)
{
    int count = wf_endpoints_count(&dial->process.endpoints);
    bool alive = false;
    for (int i = 0; i < count; i++) {
        struct wf_attempt *attempt = &dial->attempts[i];
        if (i == dial->started) {
            if (alive && wf_now_ns() - dial->since_ns < (uint64_t)i * STAGGER_NS)
                break;
            start(dial, dial->started++);
        }
        if (attempt->fd >= 0 && advance(dial, i, expired)) {
            int fd = attempt->fd;
            attempt->fd = -1;
            return fd;
        }
        alive |= attempt->fd >= 0;
    }
    return alive ? WF_DIALING : WF_DIAL_FAILED;
}

void wf_dial_clear(struct wf_dial *dial)
{
    for (int i = 0; i < dial->started; i++)
        if (dial->attempts[i].fd >= 0)
            fail(&dial->attempts[i], ECANCELED);
}

bool wf_dial_was_refused(const struct wf_dial *dial)
{
    bool refused = true;
    for (int i = 0; i < dial->started; i++) {
        int code = dial->attempts[i].code;
        refused &= code == ECONNREFUSED || code == ECONNRESET || code == STRANGER;
    }
    return refused;
}

int wf_dial_shortage(const struct wf_dial *dial)
{
    for (int i = 0; i < dial->started; i++)
        if (wf_is_shortage(dial->attempts[i].code))
            return dial->attempts[i].code;
    return 0;
}

void wf_dial_explain(const struct wf_dial *dial, char *text, size_t bytes)
{
    size_t length = (size_t)snprintf(
        text, bytes, "%s",
        dial->started
            ? ""
            : "it has no TCP port, for want of an interface or of room in WEFT_PORT_RANGE");
    for (int i = 0; i < dial->started && length < bytes; i++) {
        union wf_socket_address address = wf_endpoints_get(&dial->process.endpoints, i);
        int code = dial->attempts[i].code;
        char buffer[64];
        length += (size_t)snprintf(text + length, bytes - length, "%s%s: %s", i ? ", " : "",
                                   wf_socket_address_text(&address).text,
                                   code == ETIMEDOUT  ? "no answer, so packets are being dropped"
                                   : code == STRANGER ? "another program answers"
                                                      : strerror_r(code, buffer, sizeof buffer));
    }
}

struct letter {
    const struct wf_process *process;
    const struct wf_frame *frame;
    const void *body;
    bool short_of_descriptors;
};

static void post(void *pointer)
{
    struct letter *letter = pointer;
    struct wf_dial dial = wf_dial_make(letter->process, false);
    int fd;
    while ((fd = wf_dial_step(&dial, false)) == WF_DIALING &&
           wf_now_ns() - dial.since_ns < WF_SECOND)
        poll(NULL, 0, 1);
    letter->short_of_descriptors = fd == WF_DIAL_FAILED && wf_dial_shortage(&dial) == EMFILE;
    wf_dial_clear(&dial);
    if (fd < 0)
        return;
    wf_socket_send_message(fd, letter->frame, letter->body);
    close(fd);
}

void wf_dial_and_send(const struct wf_process *process, const struct wf_frame *frame,
                      const void *body)
{
    struct letter letter = { process, frame, body, false };
    post(&letter);
    if (letter.short_of_descriptors)
        wf_run_with_own_descriptors(post, &letter);
}
