/* fuzz/session.c: whatever a rank is sent, in whatever state, it can report on itself and leave. */
#include <unistd.h>

#include "control/session_state.h"
#include "diag/collect.h"
#include "diag/monitor.h"
#include "post.h"
#include "proto/mesh.h"

#define RANKS 3
#define SELF 1

static const char step[] = "fuzzing";

struct rank {
    struct wf_monitor monitor;
    struct wf_member members[RANKS];
    pthread_t thread;
    bool has_thread;
    uint8_t calls; /* two bits for each that the thread makes after set-up */
};

static void make_call(struct wf_session *session, unsigned which)
{
    struct wf_error err, outcome = { 0 };
    uint64_t mine = 0, all[RANKS];
    int fds[RANKS] = { -1, -1, -1 };
    bool gone[RANKS] = { false };
    struct wf_share share = { step, &mine, all, sizeof mine, -1, fds };
    if (which == 1)
        wf_session_gather(session, WF_OK, &share, &err);
    else if (which == 2)
        wf_session_gather_among(session, (bool[RANKS]){ true }, WF_OK, &share, &err);
    else if (which == 3 && wf_session_consent(session, step, &outcome, gone, &err) == WF_OK)
        assert(!gone[SELF] && (!outcome.cause || strlen(outcome.what) < sizeof outcome.what));
    wf_close_all(fds, RANKS);
}

static void *live(void *pointer)
{
    struct rank *rank = pointer;
    struct wf_error err;
    if (wf_session_await_members(rank->monitor.session, &err) != WF_OK ||
        wf_monitor_start(&rank->monitor, &err) != WF_OK)
        return NULL;
    for (unsigned calls = rank->calls; calls; calls >>= 2)
        make_call(rank->monitor.session, calls % 4);
    return NULL;
}

/* Gives a valid body's size. A probe's layout is private, and so its size is found by spoiling. */
static uint32_t make_body(const struct rank *rank, uint32_t type, uint8_t choice, void *body)
{
    const uint32_t share_sizes[] = { 8, sizeof(struct wf_error),
                                     sizeof(struct wf_error) + WF_MAX_RANKS / 8 };
    struct wf_error err;
    switch (type) {
    case WF_MESSAGE_TABLE:
        memcpy(body, rank->members, sizeof rank->members);
        return sizeof rank->members;
    case WF_MESSAGE_GUEST:
    case WF_MESSAGE_WELCOME:
        memcpy(body, &(struct wf_introduction){ .directions = { 2, 1, 3 + choice % 8 } },
               sizeof(struct wf_introduction));
        return sizeof(struct wf_introduction);
    case WF_MESSAGE_NEWS:
        memcpy(body, &(struct wf_notice){ choice % 4, WF_MESSAGE_STOP + choice % 3, 0 },
               sizeof(struct wf_notice));
        return 64;
    case WF_MESSAGE_ASK:
        return choice % 2 * RANKS;
    case WF_MESSAGE_PART:
    case WF_MESSAGE_RESULT:
        return choice < 128 ? share_sizes[choice % WF_LENGTH(share_sizes)] : choice % 4 * 8;
    case WF_MESSAGE_SHARE:
        return share_sizes[choice % WF_LENGTH(share_sizes)];
    case WF_MESSAGE_QUESTION:
        return sizeof(struct wf_question);
    case WF_MESSAGE_ANSWER:
        return sizeof(struct wf_answer);
    case WF_MESSAGE_PROBE:
        return 0;
    default:
        wf_fail(&err, WF_REMOTE, choice % 8 - 2, "advice", "a reason");
        memcpy(body, &err, sizeof err);
        return sizeof err;
    }
}

static void send_one(struct rank *rank, uint32_t type, struct input *input)
{
    unsigned char body[POST_BODY_BYTES] = { 0 };
    struct wf_frame frame = { .type = type, .to = rank->members[SELF].address.inbox };
    uint8_t choice = input_byte(input), bits = input_byte(input);
    frame.rank = input_rank(input);
    frame.from = post_address(choice);
    frame.round = bits % 4;
    frame.topic = bits / 4 % 4;
    memcpy(frame.step, step, bits & 16 ? 1 : sizeof step);
    frame.bytes = make_body(rank, type, choice, body);
    input_spoil(input, body, &frame.bytes);
    for (size_t i = 0; type == WF_MESSAGE_TABLE && i < RANKS; i++)
        memcpy(body + i * sizeof(struct wf_member), &rank->members[i].address,
               sizeof(struct wf_address));
    if (type == WF_MESSAGE_GUEST || type == WF_MESSAGE_WELCOME)
        memcpy(body + offsetof(struct wf_introduction, member), &frame.from, sizeof frame.from);
    post_send(&frame, body, bits & 32 ? STDERR_FILENO : -1);
    post_settle();
}

/* As if the rank had been in a collective for a while, and the time had come for a scan. */
static void wait_long(struct wf_monitor *monitor, uint8_t choice)
{
    struct wf_vigil vigil = { .age_ns = choice * WF_SECOND };
    wf_vigil_await(&vigil, monitor->status, choice % 2 ? 2 : 0, wf_errand(WF_ALL_REDUCE, 0));
    monitor->waits.scanned_ns = 0;
    wf_waits_tick(monitor, wf_now_ns());
}

static void act(struct rank *rank, struct input *input)
{
    struct wf_reports reports;
    struct wf_error err;
    uint8_t byte = input_byte(input), action = byte % 18;
    if (byte >= 128) {
        send_one(rank, WF_MESSAGE_GUEST + byte % (WF_MESSAGE_TYPES - WF_MESSAGE_GUEST), input);
    } else if (action < 16) {
        send_one(rank, action, input);
    } else if (action == 16) {
        wait_long(&rank->monitor, input_byte(input));
    } else if (rank->monitor.started) {
        wf_control_unlock();
        wf_monitor_revoke(&rank->monitor);
        wf_control_lock();
    }
    post_must(wf_reports_collect_locked(&reports, &err));
    wf_reports_destroy(&reports);
}

/* It joins with a box for its root, or adopts its members, or like a young child does neither. */
static void begin(struct rank *rank, struct input *input)
{
    struct wf_monitor *monitor = &rank->monitor;
    struct wf_error err;
    uint8_t choice = input_byte(input), way = choice % 3;
    post_must(wf_monitor_open(monitor, way < 2 ? SELF : 0, way < 2 ? RANKS : 0, 0, &err));
    rank->calls = input_byte(input);
    struct wf_address last = post_address(input_byte(input) | 1);
    rank->members[0] = wf_member_self(&post_boxes[0].address);
    rank->members[0].direct_ranks = choice < 128 ? RANKS : 1;
    rank->members[SELF] = wf_session_self(monitor->session);
    rank->members[2] = wf_member_self(&last);
    if (way == 0)
        post_must(wf_monitor_join(monitor, &(struct wf_id){ .root = post_address(0) }, &err));
    else if (way == 1)
        post_must(wf_monitor_adopt(monitor, SELF, RANKS, rank->members, &err));
    rank->has_thread = way < 2 && pthread_create(&rank->thread, NULL, live, rank) == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    static struct wf_settings settings;
    struct input input = { data, data + wf_min(bytes, 256) };
    struct rank rank = { .monitor = { .settings = &settings, .name = "" } };
    struct wf_error err;
    post_must(wf_settings_read(&settings, &err));
    settings.timeout_ms = 100000;
    rank.monitor.status = calloc(1, wf_status_bytes(RANKS));
    wf_control_lock();
    post_open();
    wf_control_unlock();
    begin(&rank, &input);

    wf_control_lock();
    post_settle();
    while (input.at < input.end)
        act(&rank, &input);
    wf_control_unlock();

    wf_monitor_halt(&rank.monitor, "is done", NULL);
    wf_monitor_leave(&rank.monitor, false);
    if (rank.has_thread)
        pthread_join(rank.thread, NULL);
    wf_monitor_close(&rank.monitor);
    free(rank.monitor.status);
    return 0;
}
