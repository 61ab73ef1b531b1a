/* diag/service.c: accepting visitors and seating them. The control lock guards the desks. */
#include "diag/service.h"

#include <poll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "diag/survey.h"

#define BACKLOG 256

static bool leaves_enough(int fd)
{
    return fd < wf_descriptor_limit() - WF_SPARE_DESCRIPTORS;
}

/* Closing alone would say nothing for as long as a child has a copy. */
static void hang_up(int *fd)
{
    if (*fd < 0)
        return;
    shutdown(*fd, SHUT_RDWR);
    close(*fd);
    *fd = -1;
}

static void *run(void *argument)
{
    struct wf_desk *desk = argument;
    wf_control_lock();
    for (void (*serve)(int) = desk->service->serve; desk->fd >= 0;) {
        int fd = desk->fd;
        wf_control_unlock();
        serve(fd);
        wf_control_lock();
        hang_up(&desk->fd);
        desk->fd = desk->next;
        desk->next = -1;
    }
    desk->service = NULL;
    wf_control_unlock();
    return NULL;
}

/* Only the desk's thread closes the socket that it uses. */
static void clear(struct wf_desk *desk)
{
    shutdown(desk->fd, SHUT_RDWR);
    hang_up(&desk->next);
}

static void seat(struct wf_service *service, int fd)
{
    struct wf_desk *desk = service->desks;
    for (int i = 1; i < service->desk_count && desk->service; i++)
        if (!service->desks[i].service || service->desks[i].since_ns < desk->since_ns)
            desk = &service->desks[i];
    if (desk->service) {
        clear(desk);
        desk->next = fd;
        desk->since_ns = wf_now_ns();
        return;
    }
    struct wf_error ignored;
    pthread_t thread;
    if (wf_thread_start(&thread, "weft-visitor", run, desk, &ignored) != WF_OK) {
        hang_up(&fd);
        return;
    }
    pthread_detach(thread);
    *desk = (struct wf_desk){ service, fd, -1, wf_now_ns() };
}

void wf_service_take(struct wf_service *service, int fd)
{
    if (fd >= 0 && service->open && leaves_enough(fd))
        seat(service, fd);
    else
        hang_up(&fd);
}

/* A flood must not keep the control thread here. Whoever is left after a whole backlog came since
 * this call began, and so causes another. */
static void accept_visitors(struct wf_port *port)
{
    struct wf_service *service = (struct wf_service *)port;
    for (int i = 0; i <= BACKLOG; i++) {
        int fd = accept4(port->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0 && errno != ECONNABORTED)
            return;
        if (fd >= 0 && leaves_enough(fd) && (!service->admit || service->admit(fd)))
            seat(service, fd);
        else
            hang_up(&fd);
    }
}

static enum wf_cause start_listening(int fd, const struct sockaddr *address,
                                     socklen_t address_bytes, struct wf_error *err)
{
    if (!leaves_enough(fd))
        return wf_fail(err, WF_SYSTEM, WF_THIS_RANK, "raise the limit on open files (`ulimit -n`)",
                       "few descriptors are left");
    if (address->sa_family != AF_UNIX) { /* All processes of a user share the port. */
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
        setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &(int){ 1 }, sizeof(int));
    }
    if (bind(fd, address, address_bytes) != 0 || listen(fd, BACKLOG) != 0)
        return wf_fail_errno(err, "cannot listen");
    return WF_OK;
}

enum wf_cause wf_service_open(struct wf_service *service, const struct sockaddr *address,
                              socklen_t address_bytes, struct wf_error *err)
{
    int fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return wf_fail_errno(err, "cannot open a socket");
    if (start_listening(fd, address, address_bytes, err) != WF_OK) {
        close(fd);
        return err->cause;
    }
    WF_TRY(wf_port_open(&service->port, fd, accept_visitors, err));
    service->open = true;
    return WF_OK;
}

void wf_service_close(struct wf_service *service)
{
    if (!service->open)
        return;
    shutdown(service->port.fd, SHUT_RDWR);
    wf_port_close(&service->port);
    service->open = false;
    for (int i = 0; i < service->desk_count; i++)
        if (service->desks[i].service)
            clear(&service->desks[i]);
}

void wf_service_forget(struct wf_service *service)
{
    for (struct wf_desk *desk = service->desks; desk < service->desks + service->desk_count;
         desk++) {
        if (desk->service)
            close(desk->fd);
        if (desk->service && desk->next >= 0)
            close(desk->next);
        desk->service = NULL;
    }
    service->open = false;
}

/* After a call that gave `result`: whether to try it again. */
static bool wait_to_retry(ssize_t result, int fd, short event, uint64_t deadline_ns)
{
    uint64_t now_ns = wf_now_ns();
    if (result == 0 || (errno != EAGAIN && errno != EINTR) || now_ns >= deadline_ns)
        return false;
    poll(&(struct pollfd){ fd, event, 0 }, 1, (int)wf_div_up(deadline_ns - now_ns, WF_MS));
    return true;
}

bool wf_visitor_send(int fd, const char *text, size_t bytes, uint64_t deadline_ns)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t sent = send(fd, text + done, bytes - done, MSG_NOSIGNAL);
        if (sent > 0)
            done += (size_t)sent;
        else if (!wait_to_retry(sent, fd, POLLOUT, deadline_ns))
            return false;
    }
    return true;
}

bool wf_visitor_receive(int fd, char *byte, uint64_t deadline_ns)
{
    for (ssize_t got; (got = recv(fd, byte, 1, 0)) != 1;)
        if (!wait_to_retry(got, fd, POLLIN, deadline_ns))
            return false;
    return true;
}
