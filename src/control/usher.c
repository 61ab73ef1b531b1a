/* control/usher.c: a rank's part in the lobby (lobby.h): following one rank, and leading others. */
#include <string.h>

#include "control/session_state.h"

#define LOST "exited while the ranks were joining"

static struct wf_session *session_of(struct wf_lobby *lobby)
{
    return (struct wf_session *)((char *)lobby - offsetof(struct wf_session, lobby));
}

static void tell_root(struct wf_session *session, const struct wf_error *why)
{
    struct wf_frame frame =
        wf_session_frame(session, &session->id.root, WF_MESSAGE_LOST, sizeof *why);
    wf_control_notify(NULL, &session->id.root.process, &frame, why);
}

static void send_to(struct wf_session *session, int follower, enum wf_message_type type,
                    const void *body, size_t bytes)
{
    const struct wf_companion *to = &session->followers[follower];
    struct wf_frame frame = wf_session_frame(session, &to->member.address, type, bytes);
    struct wf_error err;
    if (to->line && wf_control_send(to->line, &frame, body, -1, &err) != WF_OK)
        session->trouble = err;
}

/* Here a guest is a struct wf_introduction, and an answer is a message. */
static void take(struct wf_lobby *lobby, int follower, const void *pointer)
{
    struct wf_session *session = session_of(lobby);
    const struct wf_introduction *guest = pointer;
    struct wf_companion *taken = &session->followers[follower];
    struct wf_introduction self = { guest->directions, session->rank, wf_session_self(session) };
    struct wf_error err;
    *taken = (struct wf_companion){ guest->rank, guest->member, NULL };
    if (wf_control_get_line(&guest->member.address.process, &taken->line, &err) == WF_OK)
        send_to(session, follower, WF_MESSAGE_WELCOME, &self, sizeof self);
    else
        session->trouble = err;
}

static void pass(struct wf_lobby *lobby, int follower, struct wf_directions directions,
                 const void *guest)
{
    struct wf_introduction body = *(const struct wf_introduction *)guest;
    body.directions = directions;
    send_to(session_of(lobby), follower, WF_MESSAGE_GUEST, &body, sizeof body);
}

static void tell(struct wf_lobby *lobby, int follower, const void *answer)
{
    const struct wf_message *message = answer;
    send_to(session_of(lobby), follower, message->frame.type, message->body, message->frame.bytes);
}

void wf_usher_open(struct wf_session *session)
{
    static const struct wf_lobby_driver driver = { take, pass, tell };
    session->lobby = (struct wf_lobby){ .driver = &driver };
    session->ushers = true;
}

/* If it cannot, the root will come to its rescue. */
static void follow(struct wf_session *session, const struct wf_introduction *usher)
{
    struct wf_frame frame = wf_session_frame(session, &session->id.root, WF_MESSAGE_SEATED, 0);
    struct wf_error ignored;
    struct wf_line *line;
    if (wf_control_get_line(&usher->member.address.process, &line, &ignored) != WF_OK)
        return;
    wf_control_notify(session->root, &session->id.root.process, &frame, NULL);
    wf_control_put_line(session->root);
    session->root = line;
    session->ushered = true;
    session->usher = (struct wf_companion){ usher->rank, usher->member, NULL };
    for (int at = usher->directions.at; at > 0 && usher->directions.fan > 1; session->depth++)
        at = (at - 1) / usher->directions.fan;
}

void wf_usher_hear(struct wf_session *session, const struct wf_message *message)
{
    struct wf_introduction body;
    if (!session->ushers || !session->root || message->frame.bytes != sizeof body)
        return;
    memcpy(&body, message->body, sizeof body);
    body.member.host[WF_HOST_BYTES - 1] = '\0';
    if (body.rank < 0 || body.rank >= session->ranks)
        return;
    if (message->frame.type == WF_MESSAGE_GUEST)
        wf_lobby_guide(&session->lobby, body.directions, &body);
    else if (!session->ushered)
        follow(session, &body);
}

void wf_usher_hear_break(struct wf_session *session, const struct wf_line *line)
{
    for (int i = 0; i < session->lobby.followers; i++) {
        const struct wf_companion *follower = &session->followers[i];
        if (follower->line != line)
            continue;
        struct wf_error why = wf_member_lost(&follower->member, follower->rank, line->why, LOST);
        tell_root(session, &why);
    }
}

struct wf_error wf_usher_report_loss(struct wf_session *session)
{
    const struct wf_companion *usher = &session->usher;
    struct wf_error why = wf_member_lost(&usher->member, usher->rank, session->root->why, LOST);
    tell_root(session, &why);
    return why;
}

void wf_usher_pass_on(struct wf_session *session, const struct wf_message *answer)
{
    wf_lobby_spread(&session->lobby, answer);
}

void wf_usher_close(struct wf_session *session, const struct wf_error *why)
{
    for (int i = 0; i < session->lobby.followers; i++) {
        const struct wf_companion *follower = &session->followers[i];
        if (why && why->cause != WF_OK) {
            struct wf_member self = wf_session_self(session);
            struct wf_error words = wf_member_blame(&self, session->rank, why);
            struct wf_frame frame = wf_session_frame(session, &follower->member.address,
                                                     WF_MESSAGE_REFUSAL, sizeof words);
            wf_control_notify(follower->line, &follower->member.address.process, &frame, &words);
        }
        wf_control_put_line(follower->line);
    }
    session->lobby.followers = 0;
    session->ushers = false;
}
