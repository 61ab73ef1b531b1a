/* fuzz/post.h: sending spoilt messages through this process's own control socket.
 *
 * A valid message is hard to find by chance, so the input says how to spoil one. Addresses never
 * come from the input, and so nothing is sent outside the process. All of it needs the control
 * lock.
 */
#pragma once
#include "base/clock.h"
#include "control/control.h"
#include "control/root.h"
#include "fuzz.h"

#define POST_BODY_BYTES 2048
#define POST_MARK 0 /* no type of the library's */

struct input {
    const uint8_t *at, *end;
};

static struct wf_inbox post_boxes[2];
static struct wf_process post_nobody; /* a name of our own at which nothing listens */
static struct wf_line *post_line;
static pthread_cond_t post_news;
static uint64_t post_counts[WF_MESSAGE_TYPES]; /* of what has come to the boxes */

/* 0 once the input is used up. */
static inline uint8_t input_byte(struct input *input)
{
    return input->at < input->end ? *input->at++ : 0;
}

/* From -128 to 127. */
static inline int input_rank(struct input *input)
{
    return (input_byte(input) ^ 128) - 128;
}

/* A number up to POST_BODY_BYTES - 1. */
static inline size_t input_size(struct input *input)
{
    size_t low = input_byte(input);
    return (low + 256 * (size_t)input_byte(input)) % POST_BODY_BYTES;
}

/* Changes up to three stretches of a body of POST_BODY_BYTES, and perhaps its size. */
static inline void input_spoil(struct input *input, unsigned char *body, uint32_t *bytes)
{
    uint8_t how = input_byte(input);
    for (int stretch = 0; stretch < how % 4; stretch++) {
        size_t at = input_size(input), length = input_byte(input);
        length = wf_min(length < 128 ? length % 8 + 1 : 8 * (length - 127), POST_BODY_BYTES - at);
        memset(body + at, input_byte(input), length);
    }
    if (how >= 224)
        *bytes = (uint32_t)input_size(input);
}

/* Whatever the library was told, the errors that it passes on are whole. */
static inline void post_hear(struct wf_inbox *inbox, struct wf_message *message)
{
    uint32_t type = message->frame.type;
    struct wf_error err;
    (void)inbox;
    assert(type < WF_LENGTH(post_counts));
    if (type == WF_MESSAGE_REFUSAL || (type >= WF_MESSAGE_FAILURE && type <= WF_MESSAGE_EVICTION)) {
        bool is_error = wf_message_error(message, &err);
        assert(is_error && memcmp(&err, message->body, sizeof err) == 0);
    }
    post_counts[type]++;
    pthread_cond_broadcast(&post_news);
    wf_message_destroy(message);
}

static inline void post_ignore_line(struct wf_inbox *inbox, struct wf_line *line)
{
    (void)inbox, (void)line;
}

static inline void post_ignore_tick(struct wf_inbox *inbox, uint64_t now_ns)
{
    (void)inbox, (void)now_ns;
}

static inline void post_must(enum wf_cause cause)
{
    assert(cause == WF_OK);
}

static inline void post_trouble(struct wf_inbox *inbox, const struct wf_error *err)
{
    (void)inbox;
    post_must(err->cause);
}

static inline void post_open(void)
{
    static const struct wf_inbox_handlers handlers = { post_hear, post_ignore_line,
                                                       post_ignore_tick, post_trouble };
    struct wf_error err;
    if (post_line)
        return;
    wf_control_condition_init(&post_news);
    post_must(wf_random_fill(&post_nobody, sizeof post_nobody, &err));
    for (size_t i = 0; i < WF_LENGTH(post_boxes); i++)
        post_must(wf_inbox_open(&post_boxes[i], &handlers, &err));
    post_must(wf_control_get_line(&post_boxes[0].address.process, &post_line, &err));
}

/* One of the boxes, or now and then a process that is gone. */
static inline struct wf_address post_address(uint8_t choice)
{
    struct wf_address address = post_boxes[choice % 2].address;
    if (choice >= 240)
        address.process = post_nobody;
    return address;
}

static inline void post_send(const struct wf_frame *frame, const void *body, int fd)
{
    struct wf_error err;
    post_must(wf_control_send(post_line, frame, body, fd, &err));
}

/* Sends a frame without a body, and waits for one more message of the type `answer`. */
static inline void post_ask(struct wf_frame frame, uint32_t answer)
{
    uint64_t before = post_counts[answer];
    for (uint64_t asked_ns = 0; post_counts[answer] == before;
         wf_control_wait(&post_news, WF_SECOND)) {
        if (wf_now_ns() - asked_ns < WF_SECOND)
            continue;
        asked_ns = wf_now_ns(); /* Again and again, since last words may be lost. */
        post_send(&frame, NULL, -1);
    }
}

/* Waits until all that was sent has been delivered, unless the machine has just stalled. */
static inline void post_settle(void)
{
    post_ask((struct wf_frame){ .type = POST_MARK, .to = post_boxes[0].address.inbox }, POST_MARK);
}
