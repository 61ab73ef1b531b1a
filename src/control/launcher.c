/* control/launcher.c: the variables of `weft run` and torchrun, and handing out the id. */
#include "control/launcher.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "control/control.h"
#include "proto/mesh.h"

#define LAUNCH_ADVICE "start the program with `weft run -n` or torchrun, on one machine"
#define RETRY_MS 2

static enum wf_cause read_number(const char *name, int low, int high, int *value,
                                 struct wf_error *err)
{
    const char *text = getenv(name);
    if (!text)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, LAUNCH_ADVICE, "%s is not set", name);
    char *end;
    long number = strtol(text, &end, 10);
    if (end == text || *end || number < low || number > high)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, LAUNCH_ADVICE,
                       "%s=\"%.80s\" is not a whole number from %d to %d", name, text, low, high);
    *value = (int)number;
    return WF_OK;
}

/* The port is only a name: under torchrun it is taken by PyTorch's own store. */
static enum wf_cause name_meeting(struct wf_key *meeting, struct wf_error *err)
{
    static atomic_uint meetings; /* Each call of a job meets at a place of its own. */
    int port = 0;
    WF_TRY(read_number("MASTER_PORT", 1, 65535, &port, err));
    uint32_t words[4] = { 2166136261U, (uint32_t)port, geteuid(),
                          atomic_fetch_add_explicit(&meetings, 1, memory_order_relaxed) };
    for (const char *host = getenv("MASTER_ADDR"); host && *host; host++)
        words[0] = (words[0] ^ (unsigned char)*host) * 16777619U;
    memcpy(meeting->bytes, words, sizeof words);
    return WF_OK;
}

enum wf_cause wf_launch_read(struct wf_launch *out, struct wf_error *err)
{
    *out = (struct wf_launch){ .ranks = 1 };
    if (!getenv("RANK") && !getenv("WORLD_SIZE"))
        return WF_OK;
    WF_TRY(read_number("WORLD_SIZE", 1, WF_MAX_RANKS, &out->ranks, err));
    WF_TRY(read_number("RANK", 0, out->ranks - 1, &out->rank, err));
    out->local_rank = out->rank;
    if (getenv("LOCAL_RANK"))
        WF_TRY(read_number("LOCAL_RANK", 0, WF_MAX_RANKS, &out->local_rank, err));
    return out->ranks > 1 ? name_meeting(&out->meeting, err) : WF_OK;
}

uint64_t wf_launch_label(const struct wf_launch *launch)
{
    uint64_t halves[2];
    memcpy(halves, launch->meeting.bytes, sizeof halves);
    return halves[0] * 31 + halves[1];
}

static enum wf_cause visit(int fd, const struct wf_launch *launch, uint64_t timeout_ns,
                           struct wf_id *id, struct wf_error *err)
{
    struct sockaddr_un name;
    socklen_t name_bytes = wf_socket_name(&launch->meeting, &name);
    uint64_t since_ns = wf_now_ns(), warning_ns = WF_FIRST_WARNING_NS;
    for (bool connected = false; wf_control_elapsed_ns(since_ns) < timeout_ns;) {
        connected = connected || connect(fd, (struct sockaddr *)&name, name_bytes) == 0;
        if (poll(&(struct pollfd){ fd, POLLIN, 0 }, connected, RETRY_MS) > 0) {
            unsigned char bytes[WF_ID_BYTES];
            if (wf_socket_is_ours(fd) && recv(fd, bytes, sizeof bytes, 0) == sizeof bytes)
                return wf_id_read(bytes, id, err);
            break;
        }
        if (wf_control_elapsed_ns(since_ns) > warning_ns) {
            wf_log(WF_LOG_ALWAYS, launch->rank,
                   "still waiting for rank 0 to create the communicator");
            warning_ns *= 3;
        }
    }
    return wf_fail(err, WF_REMOTE, 0,
                   "check that rank 0 runs on this machine with the same MASTER_PORT",
                   "rank 0 did not hand out the id of the communicator");
}

enum wf_cause wf_launch_meet(const struct wf_launch *launch, uint64_t timeout_ms, struct wf_id *id,
                             struct wf_error *err)
{
    if (launch->rank == 0)
        return wf_root_create(launch->ranks > 1 ? &launch->meeting : NULL, id, err);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return wf_fail_errno(err, "cannot open a socket");
    enum wf_cause cause = visit(fd, launch, timeout_ms * WF_MS, id, err);
    close(fd);
    return cause;
}
