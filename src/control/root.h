/* control/root.h: the rendezvous behind a unique id, at which ranks learn each other's addresses.
 */
#pragma once
#include "control/lobby.h"
#include "control/member.h"

#define WF_ID_BYTES 128
#define WF_FIRST_WARNING_NS (10 * WF_SECOND)

struct wf_id {
    char magic[4];
    uint32_t wire_version;
    struct wf_address root;
    char host[28];
    int32_t pid;
};
static_assert(sizeof(struct wf_id) == WF_ID_BYTES, "it travels as an ncclUniqueId");

/* The body of WF_MESSAGE_JOIN and of WF_MESSAGE_ABANDON. */
struct wf_join {
    uint32_t wire_version;
    int32_t ranks;
    uint64_t timeout_ms;
    char version[16], library[256]; /* the release, and the file that it was loaded from */
    struct wf_member member;
    struct wf_error error; /* why it abandons */
};

/* The body of WF_MESSAGE_GUEST and of WF_MESSAGE_WELCOME. */
struct wf_introduction {
    struct wf_directions directions;
    int32_t rank;
    struct wf_member member;
};

/* A join by this process, with no timeout and no error. */
struct wf_join wf_join_make(const struct wf_address *address, int ranks);

/* Opens a rendezvous that the control thread serves. It closes by itself once it has answered all
 * ranks, with their table or with the first failure among them. */
enum wf_cause wf_root_create(struct wf_id *out, struct wf_error *err);

/* Checks the bytes that a program passed as an id; they need no alignment. */
enum wf_cause wf_id_read(const void *bytes, struct wf_id *out, struct wf_error *err);

/* Tells the root that `rank` failed before it could join, so that the others need not wait. This
 * and the next may wait a second for another host, and must not have the control lock. */
void wf_root_abandon(const struct wf_id *id, int rank, int ranks, const struct wf_error *why);

/* Closes a rendezvous that nobody has joined. */
void wf_root_release(const struct wf_id *id);
