/* diag/referral.c: dialing other hosts on a visitor's behalf, and asking for that. */
#include "diag/referral.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "diag/monitor.h"
#include "diag/service.h"

#define REQUEST_NS (30 * WF_SECOND)
#define LONGEST_NS (3600 * WF_SECOND)
#define DIALS 64 /* at a time */

struct errand {
    int visitor;
    uint64_t deadline_ns;
    WF_ARRAY(struct wf_address) addresses;
    size_t started, open;
    struct call {
        struct wf_dial dial;
        struct wf_key inbox;
    } calls[DIALS];
};

static void add_address(struct errand *errand, const struct wf_address *address)
{
    for (size_t i = 0; i < errand->addresses.count; i++)
        if (wf_key_equal(&errand->addresses.items[i].process.name, &address->process.name))
            return;
    if (WF_ARRAY_RESERVE(errand->addresses, 1))
        errand->addresses.items[errand->addresses.count++] = *address;
}

static void find_addresses(struct errand *errand, const struct wf_referral_request *request)
{
    wf_control_lock();
    const struct wf_monitor *monitor = wf_monitors();
    while (monitor &&
           (monitor->label != request->comm || !wf_session_has_members(monitor->session)))
        monitor = monitor->next;
    for (int rank = 0; monitor && rank < monitor->ranks; rank++)
        if (request->wanted[rank / 8] >> rank % 8 & 1 &&
            wf_session_is_remote(monitor->session, rank) &&
            wf_session_peer_state(monitor->session, rank) != WF_PEER_GONE)
            add_address(errand, &wf_session_member(monitor->session, rank)->address);
    wf_control_unlock();
}

/* Each open dial may yet need one for every address. */
static bool leaves_enough(const struct errand *errand)
{
    int lowest = fcntl(errand->visitor, F_DUPFD_CLOEXEC, 0);
    if (lowest < 0)
        return false;
    close(lowest);
    return lowest + (int)(errand->open + 1) * WF_MAX_ADDRESSES <
           wf_descriptor_limit() - WF_SPARE_DESCRIPTORS;
}

static void hand_over(const struct errand *errand, const struct call *call, int fd)
{
    struct wf_frame frame = { .type = WF_MESSAGE_VISIT,
                              .has_fd = WF_FD_IS_THE_SOCKET,
                              .to = call->inbox };
    wf_socket_send_message(fd, &frame, NULL);
    while (wf_socket_send(errand->visitor, "", 1, fd) < 0 &&
           (errno == EAGAIN || errno == ETOOMANYREFS) && wf_now_ns() < errand->deadline_ns)
        poll(NULL, 0, 1);
    close(fd);
}

static void step(struct errand *errand)
{
    while (errand->open < DIALS && errand->started < errand->addresses.count &&
           leaves_enough(errand)) {
        const struct wf_address *address = &errand->addresses.items[errand->started++];
        errand->calls[errand->open++] =
            (struct call){ wf_dial_make(&address->process, false), address->inbox };
    }
    for (size_t i = errand->open; i-- > 0;) {
        struct call *call = &errand->calls[i];
        int fd = wf_dial_step(&call->dial, false);
        if (fd == WF_DIALING)
            continue;
        wf_dial_clear(&call->dial);
        if (fd >= 0)
            hand_over(errand, call, fd);
        *call = errand->calls[--errand->open];
    }
}

void wf_referral_serve(int visitor)
{
    struct wf_referral_request request;
    struct errand errand = { visitor, .deadline_ns = wf_now_ns() + REQUEST_NS };
    for (size_t i = 0; i < sizeof request; i++)
        if (!wf_visitor_receive(visitor, (char *)&request + i, errand.deadline_ns))
            return;
    errand.deadline_ns = wf_now_ns() + wf_min(request.timeout_ns, LONGEST_NS);
    find_addresses(&errand, &request);
    do
        step(&errand);
    while ((errand.open > 0 || errand.started < errand.addresses.count) &&
           wf_now_ns() < errand.deadline_ns && poll(&(struct pollfd){ visitor, 0, 0 }, 1, 1) <= 0);
    while (errand.open > 0)
        wf_dial_clear(&errand.calls[--errand.open].dial);
    free(errand.addresses.items);
}

bool wf_referral_prepare(const struct wf_survey *survey, const struct wf_report *of,
                         struct wf_referral_request *request)
{
    bool any = false;
    *request = (struct wf_referral_request){ .comm = of->comm };
    memset(request->wanted, 0xff, sizeof request->wanted);
    for (size_t i = 0; i < survey->replies.count; i++)
        for (size_t j = 0; j < survey->replies.items[i].reports.ranks.count; j++) {
            const struct wf_report *it = &survey->replies.items[i].reports.ranks.items[j];
            if (it->comm == of->comm && it->rank >= 0 && it->rank < WF_MAX_RANKS)
                request->wanted[it->rank / 8] &= (uint8_t) ~(1U << it->rank % 8);
        }
    for (int rank = 0; rank < of->ranks && rank < WF_MAX_RANKS; rank++)
        any |= request->wanted[rank / 8] >> rank % 8 & 1;
    return any;
}

int wf_referral_ask(const struct wf_reply *reply, const struct wf_referral_request *request)
{
    struct sockaddr_un name;
    socklen_t name_bytes = wf_status_socket_name(WF_REFERRAL_PREFIX, reply->tail, &name);
    struct ucred peer;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 ||
        (connect(fd, (struct sockaddr *)&name, name_bytes) == 0 &&
         getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof peer }) == 0 &&
         peer.pid == reply->pid && wf_socket_send(fd, request, sizeof *request, -1) > 0))
        return fd;
    close(fd);
    return -1;
}

void wf_referral_translate(struct wf_reports *reports)
{
    char here[WF_HOST_BYTES];
    wf_host_name(here);
    for (size_t i = 0; i < reports->ranks.count; i++)
        for (size_t j = 0; j < reports->ranks.items[i].peers.count; j++) {
            struct wf_report_peer *peer = &reports->ranks.items[i].peers.items[j];
            if (peer->remote == WF_ON_THIS_HOST)
                peer->remote = WF_REMOTE_SILENT;
            else if (strcmp(peer->host, here) == 0)
                peer->remote = WF_ON_THIS_HOST;
        }
}
