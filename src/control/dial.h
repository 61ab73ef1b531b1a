/* control/dial.h: making a TCP connection to a process, without ever blocking.
 *
 * It tries the process's endpoints side by side, each a little after the one before. The listener
 * speaks first, with its process's name, so the secret never goes to another program that happens
 * to have that address. It then confirms the secret with one byte. */
#pragma once
#include "control/wire.h"

struct wf_dial {
    struct wf_process process;
    uint64_t since_ns;
    bool for_data;
    int started;
    struct wf_attempt {
        int fd;       /* -1 once it has failed */
        int code;     /* the errno of that */
        bool open;    /* the other host has answered */
        bool watched; /* for whoever waits on `fd` */
        size_t got;
        unsigned char heard[sizeof(struct wf_key) + 1];
    } attempts[WF_MAX_ADDRESSES];
};

#define WF_DIALING (-1)
#define WF_DIAL_FAILED (-2)

struct wf_dial wf_dial_make(const struct wf_process *process, bool for_data);

/* Gives the caller the socket, or one of the two values above. Once `expired`, only attempts that
 * the other host has answered go on: the process there may be stopped, which is for others to
 * judge.
 */
int wf_dial_step(struct wf_dial *dial, bool expired);

/* Closes what is still open. */
void wf_dial_clear(struct wf_dial *dial);

/* After a failure: whether every endpoint had no such process, as after its exit. */
bool wf_dial_was_refused(const struct wf_dial *dial);

/* After a failure: the errno if this process was short of descriptors or memory, or 0. */
int wf_dial_shortage(const struct wf_dial *dial);

/* After a failure: each endpoint, and what happened there. */
void wf_dial_explain(const struct wf_dial *dial, char *text, size_t bytes);

/* Sends one small message, and waits for at most a second. It needs neither the control thread nor
 * a free descriptor. */
void wf_dial_and_send(const struct wf_process *process, const struct wf_frame *frame,
                      const void *body);
