/* diag/service.h: a listening socket whose visitors are served on short-lived threads.
 *
 * The control thread only accepts, so a slow or hostile visitor holds up nothing of the job. When
 * all desks are taken, the oldest visitor is dropped. */
#pragma once
#include "control/control.h"

#define WF_SERVICE_DESKS 16

/* One thread. It serves `fd`, then `next` if a visitor has come meanwhile, and then ends. */
struct wf_desk {
    struct wf_service *service; /* NULL while it has no thread */
    int fd, next;
    uint64_t since_ns;
};

struct wf_service {
    struct wf_port port; /* first, so that a port leads to its service */

    /* Set by the owner. */
    int desk_count;
    bool (*admit)(int fd); /* under the control lock; NULL admits all */
    void (*serve)(int fd); /* on the desk's thread, with a socket that does not block */

    bool open;
    struct wf_desk desks[WF_SERVICE_DESKS];
};

/* These need the control lock, and the first three an open inbox. The service must last for
 * ever. It does not open if that would leave the program few descriptors. */
enum wf_cause wf_service_open(struct wf_service *service, const struct sockaddr *address,
                              socklen_t address_bytes, struct wf_error *err);

/* Takes over a visitor that has come some other way, and needs no admitting. */
void wf_service_take(struct wf_service *service, int fd);

/* Drops the visitors too. Their threads end shortly after. Takes a service that is not open. */
void wf_service_close(struct wf_service *service);

/* For the child of a fork, which has the visitors' sockets but not their threads. */
void wf_service_forget(struct wf_service *service);

/* For `serve`. Each gives false once the visitor has gone or been dropped, or time is up. */
bool wf_visitor_send(int fd, const char *text, size_t bytes, uint64_t deadline_ns);
bool wf_visitor_receive(int fd, char *byte, uint64_t deadline_ns);
