/* control/root.c: serving a rendezvous. */
#include "control/root.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "control/control.h"
#include "proto/mesh.h"

static const char id_magic[4] = { 'W', 'E', 'F', 'T' };

/* How long a failed rendezvous waits for latecomers, to tell them why. */
#define LINGER_NS (60 * WF_SECOND)

/* A rank whose way through the lobby takes this long follows the root instead. */
#define RESCUE_NS (2 * WF_SECOND)

struct seat {
    bool heard, seated;
    uint64_t admitted_ns; /* 0 for a rank that has come too late */
    struct wf_line *line; /* while it follows the root, and awaits an answer */
    int follower;         /* not of this rank: the one that is follower number so many */
};

struct answer {
    enum wf_message_type type;
    const void *body;
    size_t bytes;
};

struct root {
    struct wf_inbox inbox;
    struct wf_id id;
    int ranks, heard, first_rank;
    struct wf_join first_join;
    struct wf_lobby lobby;
    uint64_t searched_ns; /* for ranks to rescue */
    struct seat *seats;
    struct wf_member *members;
    uint64_t since_ns; /* the first join, or the failure */
    uint64_t warning_age_ns, timeout_ns;
    struct wf_error failure;
};

struct wf_join wf_join_make(const struct wf_address *address, int ranks)
{
    struct wf_join join = { .wire_version = WF_WIRE_VERSION,
                            .ranks = ranks,
                            .version = WF_RELEASE,
                            .member = wf_member_self(address) };
    Dl_info info;
    if (dladdr(id_magic, &info) && info.dli_fname)
        snprintf(join.library, sizeof join.library, "%s", info.dli_fname);
    return join;
}

static void root_destroy(struct root *root)
{
    for (int rank = 0; root->seats && rank < root->ranks; rank++)
        wf_control_put_line(root->seats[rank].line);
    wf_inbox_close(&root->inbox);
    free(root->seats);
    free(root->members);
    free(root);
}

static void tell(struct wf_line *line, const struct wf_address *to, enum wf_message_type type,
                 const struct wf_error *err)
{
    struct wf_frame frame = { .type = type, .bytes = sizeof *err, .to = to->inbox };
    wf_control_notify(line, &to->process, &frame, err);
}

/* Refuses all who wait. Only the first failure counts. */
static void fail(struct root *root, const struct wf_error *why)
{
    if (root->failure.cause != WF_OK)
        return;
    root->failure = *why;
    root->since_ns = wf_now_ns();
    for (int rank = 0; rank < root->ranks; rank++) {
        struct seat *seat = &root->seats[rank];
        if (seat->line || (seat->admitted_ns && !seat->seated))
            tell(seat->line, &root->members[rank].address, WF_MESSAGE_REFUSAL, why);
        wf_control_put_line(seat->line);
        seat->line = NULL;
    }
}

static void fail_here(struct root *root, const struct wf_error *err)
{
    struct wf_error why;
    struct wf_member self = wf_member_self(&root->inbox.address);
    wf_fail(&why, WF_REMOTE, 0, err->advice, "the process that made the id (%s, pid %d) failed: %s",
            self.host, self.pid, err->what);
    fail(root, &why);
}

static struct root *root_of(struct wf_lobby *lobby)
{
    return (struct root *)((char *)lobby - offsetof(struct root, lobby));
}

static void note_seated(struct root *root, int rank)
{
    if (rank < 0 || rank >= root->ranks || !root->seats[rank].admitted_ns ||
        root->seats[rank].seated)
        return;
    root->seats[rank].seated = true;
    wf_lobby_seat(&root->lobby);
}

/* Here a guest is its rank. */
static void take_follower(struct wf_lobby *lobby, int follower, const void *guest)
{
    struct root *root = root_of(lobby);
    struct wf_error err;
    int rank = *(const int *)guest;
    root->seats[follower].follower = rank;
    if (wf_control_get_line(&root->members[rank].address.process, &root->seats[rank].line, &err) ==
        WF_OK)
        note_seated(root, rank);
    else
        fail_here(root, &err);
}

static void tell_follower(struct wf_lobby *lobby, int follower, const void *pointer)
{
    struct root *root = root_of(lobby);
    const struct answer *answer = pointer;
    struct wf_error err;
    int rank = root->seats[follower].follower;
    struct wf_frame frame = { .type = answer->type,
                              .bytes = (uint32_t)answer->bytes,
                              .to = root->members[rank].address.inbox,
                              .from = root->inbox.address };
    if (root->failure.cause == WF_OK &&
        wf_control_send(root->seats[rank].line, &frame, answer->body, -1, &err) != WF_OK)
        fail_here(root, &err);
}

static void pass_guest(struct wf_lobby *lobby, int follower, struct wf_directions directions,
                       const void *guest)
{
    int rank = *(const int *)guest;
    struct wf_introduction body = { directions, rank, root_of(lobby)->members[rank] };
    tell_follower(lobby, follower, &(struct answer){ WF_MESSAGE_GUEST, &body, sizeof body });
}

static enum wf_cause open_seats(struct root *root, int rank, const struct wf_join *join,
                                struct wf_error *err)
{
    static const struct wf_lobby_driver driver = { take_follower, pass_guest, tell_follower };
    root->seats = calloc((size_t)join->ranks, sizeof *root->seats);
    root->members = calloc((size_t)join->ranks, sizeof *root->members);
    if (!root->seats || !root->members) {
        free(root->seats);
        free(root->members);
        root->seats = NULL;
        root->members = NULL;
        return wf_fail_memory(err, "the table of ranks");
    }
    root->ranks = join->ranks;
    root->lobby = wf_lobby_make_root(&driver, join->ranks, join->member.direct_ranks);
    root->first_rank = rank;
    root->first_join = *join;
    root->since_ns = wf_now_ns();
    root->warning_age_ns = WF_FIRST_WARNING_NS;
    return WF_OK;
}

static enum wf_cause read_join(const struct wf_message *message, struct wf_join *join,
                               struct wf_error *err)
{
    int rank = message->frame.rank;
    memset(join, 0, sizeof *join);
    memcpy(join, message->body, wf_min(message->frame.bytes, sizeof *join));
    join->member.host[WF_HOST_BYTES - 1] = '\0';
    join->version[sizeof join->version - 1] = join->library[sizeof join->library - 1] = '\0';
    wf_error_sanitize(&join->error);
    if (join->wire_version == WF_WIRE_VERSION && message->frame.bytes == sizeof *join &&
        rank >= 0 && rank < join->ranks && join->ranks <= WF_MAX_RANKS)
        return WF_OK;
    return wf_fail(err, WF_USAGE, rank, "run the same Weft on every rank",
                   "rank %d speaks wire version %u, and the process that made the id speaks %d",
                   rank, join->wire_version, WF_WIRE_VERSION);
}

static enum wf_cause take_seat(struct root *root, int rank, const struct wf_join *join,
                               struct wf_error *err)
{
    const struct wf_member *member = &join->member;
    if (!root->seats)
        WF_TRY(open_seats(root, rank, join, err));
    const struct wf_join *first = &root->first_join;
    if (strcmp(join->version, first->version) != 0)
        return wf_fail(err, WF_USAGE, rank, "run the same Weft on every rank",
                       "%s runs Weft %s from %.120s, but %s runs %s from %.120s",
                       wf_member_name(member, rank).text, join->version, join->library,
                       wf_member_name(&first->member, root->first_rank).text, first->version,
                       first->library);
    if (join->ranks != root->ranks)
        return wf_fail(err, WF_USAGE, rank, "pass the same nranks on every rank",
                       "%s expects %d ranks, but rank %d expects %d",
                       wf_member_name(member, rank).text, join->ranks, root->first_rank,
                       root->ranks);
    if (root->seats[rank].heard)
        return wf_fail(err, WF_USAGE, rank, "give each rank its own number, and each init a new id",
                       "rank %d joined twice: from pid %d on %s, and from pid %d on %s", rank,
                       root->members[rank].pid, root->members[rank].host, member->pid,
                       member->host);
    root->seats[rank].heard = true;
    root->members[rank] = *member;
    root->heard++;
    return WF_OK;
}

/* Closes the rendezvous if all ranks have their answer. */
static void finish(struct root *root)
{
    bool full = wf_lobby_is_full(&root->lobby);
    if (full)
        wf_lobby_spread(&root->lobby,
                        &(struct answer){ WF_MESSAGE_TABLE, root->members,
                                          (size_t)root->ranks * sizeof *root->members });
    if (full || (root->seats && root->heard == root->ranks && root->failure.cause != WF_OK))
        root_destroy(root);
}

static void hear(struct root *root, const struct wf_message *message)
{
    struct wf_join join;
    struct wf_error err;
    int rank = message->frame.rank;
    bool joining = message->frame.type == WF_MESSAGE_JOIN;
    enum wf_cause cause = read_join(message, &join, &err);
    if (cause == WF_OK && !joining) {
        err = wf_member_blame(&join.member, rank, &join.error);
        fail(root, &err);
    }
    if (cause == WF_OK)
        cause = take_seat(root, rank, &join, &err);
    if (cause == WF_OK && root->failure.cause == WF_OK) {
        root->timeout_ns = wf_min(root->timeout_ns, wf_min(join.timeout_ms, INT32_MAX) * WF_MS);
        root->seats[rank].admitted_ns = wf_now_ns();
        wf_lobby_admit(&root->lobby, &rank);
    }
    if (cause != WF_OK)
        (cause == WF_SYSTEM ? fail_here : fail)(root, &err);
    if (root->failure.cause != WF_OK && joining &&
        (cause != WF_OK || !root->seats[rank].admitted_ns))
        tell(NULL, &message->frame.from, WF_MESSAGE_REFUSAL, &root->failure);
}

static void on_message(struct wf_inbox *inbox, struct wf_message *message)
{
    struct root *root = (struct root *)inbox;
    uint32_t type = message->frame.type;
    struct wf_error why;
    if (type == WF_MESSAGE_JOIN || type == WF_MESSAGE_ABANDON)
        hear(root, message);
    else if (type == WF_MESSAGE_SEATED)
        note_seated(root, message->frame.rank);
    else if (type == WF_MESSAGE_LOST && wf_message_error(message, &why))
        fail(root, &why);
    wf_message_destroy(message);
    if (!root->seats && type == WF_MESSAGE_RELEASE)
        root_destroy(root);
    else
        finish(root);
}

static void on_broken(struct wf_inbox *inbox, struct wf_line *line)
{
    struct root *root = (struct root *)inbox;
    for (int rank = 0; rank < root->ranks; rank++) {
        if (root->seats[rank].line != line)
            continue;
        struct wf_error err = wf_member_lost(&root->members[rank], rank, line->why,
                                             "exited while the ranks were joining");
        fail(root, &err);
    }
}

static bool is_missing(const void *root, int rank)
{
    return !((const struct root *)root)->seats[rank].heard;
}

static struct wf_error describe_missing(const struct root *root, uint64_t age_ns)
{
    struct wf_error err;
    char missing[256];
    int first = 0;
    while (!is_missing(root, first))
        first++;
    wf_ranks_text(missing, sizeof missing, root->ranks, is_missing, root);
    wf_fail(&err, WF_REMOTE, first,
            "check that it started with the same id, and can reach the host that made it; "
            "WEFT_INIT_TIMEOUT is the limit",
            "%d of %d ranks joined in %.1f s; missing: rank %s", root->heard, root->ranks,
            (double)age_ns / WF_SECOND, missing);
    return err;
}

static void rescue_unseated(struct root *root, uint64_t now_ns)
{
    if (root->lobby.seated == root->lobby.arrivals || now_ns - root->searched_ns < RESCUE_NS / 20)
        return;
    root->searched_ns = now_ns;
    for (int rank = 0; rank < root->ranks && root->failure.cause == WF_OK; rank++) {
        const struct seat *seat = &root->seats[rank];
        if (seat->admitted_ns && !seat->seated &&
            wf_control_elapsed_ns(seat->admitted_ns) >= wf_min(RESCUE_NS, root->timeout_ns))
            wf_lobby_rescue(&root->lobby, &rank);
    }
}

static void on_tick(struct wf_inbox *inbox, uint64_t now_ns)
{
    struct root *root = (struct root *)inbox;
    uint64_t age_ns = wf_control_elapsed_ns(root->since_ns);
    bool incomplete = root->heard < root->ranks;
    if (root->failure.cause != WF_OK && age_ns >= LINGER_NS) {
        root_destroy(root);
        return;
    }
    if (incomplete && root->failure.cause == WF_OK && age_ns >= root->timeout_ns) {
        struct wf_error err = describe_missing(root, age_ns);
        fail(root, &err);
    } else if (incomplete && root->failure.cause == WF_OK && age_ns >= root->warning_age_ns) {
        struct wf_error err = describe_missing(root, age_ns);
        wf_lobby_spread(&root->lobby, &(struct answer){ WF_MESSAGE_WARNING, &err, sizeof err });
        root->warning_age_ns = 3 * age_ns;
    }
    rescue_unseated(root, now_ns);
    finish(root);
}

static void on_trouble(struct wf_inbox *inbox, const struct wf_error *err)
{
    fail_here((struct root *)inbox, err);
}

enum wf_cause wf_root_create(struct wf_id *out, struct wf_error *err)
{
    static const struct wf_inbox_handlers handlers = { on_message, on_broken, on_tick, on_trouble };
    char host[WF_HOST_BYTES];
    struct root *root = calloc(1, sizeof *root);
    if (!root)
        return wf_fail_memory(err, "a rendezvous");
    root->timeout_ns = UINT64_MAX;
    root->id = (struct wf_id){ .wire_version = WF_WIRE_VERSION, .pid = getpid() };
    memcpy(root->id.magic, id_magic, sizeof id_magic);
    wf_host_name(host);
    snprintf(root->id.host, sizeof root->id.host, "%.*s", (int)sizeof root->id.host - 1, host);
    wf_control_lock();
    enum wf_cause cause = wf_inbox_open(&root->inbox, &handlers, err);
    root->id.root = root->inbox.address;
    *out = root->id;
    if (cause != WF_OK)
        free(root);
    wf_control_unlock();
    return cause;
}

enum wf_cause wf_id_read(const void *bytes, struct wf_id *out, struct wf_error *err)
{
    memcpy(out, bytes, sizeof *out);
    out->host[sizeof out->host - 1] = '\0';
    if (memcmp(out->magic, id_magic, sizeof id_magic) == 0)
        return WF_OK;
    return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK,
                   "pass all 128 bytes from ncclGetUniqueId, and run every rank on Weft",
                   "the unique id was not made by Weft");
}

static void send_unasked(const struct wf_id *id, const struct wf_frame *frame, const void *body)
{
    if (!wf_send_last_words(&id->root.process, frame, body))
        wf_dial_and_send(&id->root.process, frame, body);
}

void wf_root_abandon(const struct wf_id *id, int rank, int ranks, const struct wf_error *why)
{
    struct wf_frame frame = { .type = WF_MESSAGE_ABANDON,
                              .bytes = sizeof(struct wf_join),
                              .rank = rank,
                              .to = id->root.inbox };
    struct wf_join join = wf_join_make(&frame.from, ranks);
    join.error = *why;
    send_unasked(id, &frame, &join);
}

void wf_root_release(const struct wf_id *id)
{
    struct wf_frame frame = { .type = WF_MESSAGE_RELEASE, .to = id->root.inbox };
    send_unasked(id, &frame, NULL);
}
