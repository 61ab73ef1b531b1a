/* fuzz/root.c: whatever a rendezvous is sent, it closes once every rank has joined. */
#include "post.h"
#include "proto/mesh.h"

static bool takes_a_seat(const struct wf_frame *frame, const struct wf_join *join)
{
    return (frame->type == WF_MESSAGE_JOIN || frame->type == WF_MESSAGE_ABANDON) &&
           frame->bytes == sizeof *join && join->wire_version == WF_WIRE_VERSION &&
           frame->rank >= 0 && frame->rank < join->ranks && join->ranks <= WF_MAX_RANKS;
}

/* *first becomes the join that decides the number of ranks. */
static void send_one(struct input *input, const struct wf_id *id, struct wf_join *first)
{
    union {
        struct wf_join join;
        unsigned char bytes[POST_BODY_BYTES];
    } body = { .bytes = { 0 } };
    struct wf_frame frame = { .bytes = sizeof body.join, .to = id->root.inbox };
    frame.type = (input_byte(input) + WF_MESSAGE_JOIN) % WF_MESSAGE_TYPES;
    frame.rank = input_rank(input);
    frame.from = post_address(input_byte(input));
    body.join = wf_join_make(&frame.from, 3);
    body.join.timeout_ms = 1000;
    input_spoil(input, body.bytes, &frame.bytes);
    body.join.member.address = frame.from;
    if (first->ranks == 0 && takes_a_seat(&frame, &body.join))
        *first = body.join;
    post_send(&frame, &body, -1);
    post_settle();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    struct input input = { data, data + wf_min(bytes, 256) };
    struct wf_join first = { 0 };
    struct wf_error err;
    struct wf_id id;
    post_must(wf_root_create(&id, &err));
    wf_control_lock();
    post_open();
    while (input.at < input.end)
        send_one(&input, &id, &first);

    struct wf_frame frame = {
        .type = WF_MESSAGE_JOIN, .bytes = sizeof first, .to = id.root.inbox, .from = post_address(0)
    };
    for (; frame.rank < first.ranks; frame.rank++)
        post_send(&frame, &first, -1);
    frame.bytes = 0;
    frame.type = WF_MESSAGE_RELEASE;
    post_send(&frame, NULL, -1);
    frame.type = WF_MESSAGE_QUESTION; /* An open rendezvous would not answer. */
    post_ask(frame, WF_MESSAGE_NO_INBOX);
    wf_control_unlock();
    return 0;
}
