/* control/news.c: the notices that a wide communicator passes from host to host (gossip.h). */
#include <string.h>

#include "control/session_state.h"

/* A message is a row of these, each followed by its two texts. */
struct item {
    struct wf_notice notice;
    int16_t cause; /* WF_OK: no reason was given */
    uint8_t unused, advice_bytes;
    uint32_t what_bytes;
    int64_t blamed;
};

static struct wf_session *session_of(const struct wf_gossip *gossip)
{
    return (struct wf_session *)((char *)gossip - offsetof(struct wf_session, gossip));
}

static bool is_gone(const struct wf_gossip *gossip, int rank)
{
    return session_of(gossip)->peers[rank].state == WF_PEER_GONE;
}

/* Gives the size, and writes nothing if `out` is NULL. */
static size_t pack(const struct wf_session *session, size_t first, size_t end, char *out)
{
    static const struct wf_error none;
    size_t bytes = 0;
    for (size_t i = first; i < end; i++) {
        struct wf_notice notice = session->notices.items[i];
        const struct wf_peer *peer = &session->peers[notice.rank];
        const struct wf_error *why =
            notice.type == WF_MESSAGE_STOP ? peer->why_stopped : peer->why_gone;
        why = why ? why : &none;
        struct item item = { notice, (int16_t)why->cause, .blamed = why->rank,
                             .advice_bytes = (uint8_t)strlen(why->advice),
                             .what_bytes = (uint32_t)strlen(why->what) };
        if (out)
            memcpy(mempcpy(mempcpy(out + bytes, &item, sizeof item), why->what, item.what_bytes),
                   why->advice, item.advice_bytes);
        bytes += sizeof item + item.what_bytes + item.advice_bytes;
    }
    return bytes;
}

static void tell(struct wf_gossip *gossip, int to, size_t first, size_t end)
{
    struct wf_session *session = session_of(gossip);
    size_t bytes = pack(session, first, end, NULL);
    char *body = bytes > 0 ? malloc(bytes) : NULL;
    if (!body)
        return; /* A rank that waits for one of those will ask it. */
    pack(session, first, end, body);
    wf_session_send(session, to, WF_MESSAGE_NEWS, body, bytes);
    free(body);
}

void wf_news_open(struct wf_session *session)
{
    static const struct wf_gossip_driver driver = { is_gone, tell };
    session->gossip = wf_gossip_make(&driver, session->rank, session->ranks);
}

void wf_news_add(struct wf_session *session, struct wf_notice notice)
{
    if (!session->gossips || !WF_ARRAY_RESERVE(session->notices, 1))
        return;
    session->notices.items[session->notices.count++] = notice;
    session->gossip.known = session->notices.count;
}

void wf_news_flush(struct wf_session *session)
{
    wf_gossip_flush(&session->gossip);
}

void wf_news_tick(struct wf_session *session, uint64_t now_ns)
{
    uint64_t delay_ns = wf_gossip_pace(&session->gossip, now_ns);
    if (delay_ns > 0)
        wf_control_tick_within(delay_ns);
}

void wf_news_hear(struct wf_session *session, const struct wf_message *message)
{
    struct item item;
    struct wf_error why;
    for (size_t at = 0, end = message->frame.bytes; end - at >= sizeof item;) {
        memcpy(&item, message->body + at, sizeof item);
        at += sizeof item;
        if (item.what_bytes >= sizeof why.what || item.advice_bytes >= sizeof why.advice ||
            item.what_bytes + item.advice_bytes > end - at || item.notice.type < WF_MESSAGE_STOP ||
            item.notice.type > WF_MESSAGE_EVICTION)
            return;
        why = (struct wf_error){ .cause = (enum wf_cause)item.cause, .rank = (int)item.blamed };
        memcpy(why.what, message->body + at, item.what_bytes);
        memcpy(why.advice, message->body + at + item.what_bytes, item.advice_bytes);
        at += item.what_bytes + item.advice_bytes;
        wf_error_sanitize(&why);
        wf_departures_hear_say(session, item.notice, item.cause == WF_OK ? NULL : &why);
    }
}
