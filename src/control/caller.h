/* control/caller.h: the reading half of a control connection; line.h has the other. It never
 * blocks, and its user provides the locking. */
#pragma once
#include "control/wire.h"

struct wf_caller {
    int fd;             /* borrowed */
    struct wf_key pass; /* that it must start with */
    bool proven;        /* it did */
    bool ended, junk;
    int passed_fd;
    size_t got; /* bytes so far: of the pass, and then of each frame and its body */
    struct wf_key offered;
    struct wf_frame frame;
    struct wf_message *message;
};

struct wf_caller wf_caller_make(int fd, const struct wf_key *pass);

/* Frees what it has read of an unfinished message. */
void wf_caller_clear(struct wf_caller *caller);

/* The next whole message, or NULL. Sets `ended` at the end of the stream, and with it `junk` after
 * a wrong pass or an oversized frame. Sets errno to ENOMEM if a message must wait for memory, and
 * to 0 otherwise. */
struct wf_message *wf_caller_read(struct wf_caller *caller);
