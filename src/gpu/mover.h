/* gpu/mover.h: a thread that launches wf_move when programs' kernels need it.
 *
 * That kernel helps with large copies, and lands what other hosts have put while no kernel waits.
 * It never waits for a peer. The thread is not the relay's, because the driver may block. */
#pragma once
#include <stdatomic.h>

#include "gpu/directory.h"

struct wf_mover;

/* All that it points to must outlive the mover. */
struct wf_mover_request {
    wf_cu_context context;
    const struct wf_directory *directory;
    int rank;
    uint32_t blocks;
    const atomic_int *users; /* these two are as for a relay */
    const _Atomic uint64_t *backlog;
};

/* Needs the context current. */
enum wf_cause wf_mover_create(const struct wf_mover_request *request, struct wf_mover **out,
                              struct wf_error *err);

/* The rest takes NULL too. */

/* After `users` has grown. */
void wf_mover_wake(struct wf_mover *mover);

/* Waits for the thread and its kernel, which other kernels may keep off the GPU for any time. If
 * the context is not `lost`, it must be current. */
void wf_mover_destroy(struct wf_mover *mover, bool lost);
