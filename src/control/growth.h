/* control/growth.h: how the ranks of a communicator come to the rendezvous of a larger one.
 *
 * The id is pushed to them, and not gathered. So a grow holds up nothing on the parent, and giving
 * it up leaves the parent as it was. */
#pragma once
#include "control/session.h"

/* One rank's part in one grow. The parent must outlive it. */
struct wf_growth {
    struct wf_session *parent;
    uint64_t number; /* of the parent's grows, from 1 */
    bool was_stopped;
};

/* The body of WF_MESSAGE_INVITATION. */
struct wf_invitation {
    uint64_t number;
    int32_t inviter, padding;
    struct wf_id id;
};

/* `id` is NULL but on the rank that has made it, which passes it on. */
struct wf_growth wf_growth_begin(struct wf_session *parent, const struct wf_id *id);

/* Both waits end when `child` leaves, when the parent does or is revoked, and when any of the
 * parent's ranks is gone. The second is otherwise wf_session_await_members. */
enum wf_cause wf_growth_await_id(const struct wf_growth *growth, struct wf_session *child,
                                 uint64_t timeout_ms, struct wf_id *id, struct wf_error *err);
enum wf_cause wf_growth_await_members(const struct wf_growth *growth, struct wf_session *child,
                                      struct wf_error *err);
