/* unit/mailbox.c: headers, and the payload behind them: plain on the CPU, flagged on the GPU. */
#include <inttypes.h>

#include "cases.h"
#include "proto/flagged.h"
#include "proto/header.h"
#include "team.h"

#define CALLS 150
#define WORDS 8
#define TAG_PERIOD ((uint64_t)1 << (63 - WF_HEADER_VALUE_BITS))

static struct wf_header header_of(int sender, int receiver, uint64_t call)
{
    uint64_t words[sizeof(struct wf_header) / sizeof(uint64_t)];
    for (size_t i = 0; i < WF_LENGTH(words); i++)
        words[i] = team_word(sender, receiver, call, i) & WF_HEADER_VALUE_MASK;
    struct wf_header header;
    memcpy(&header, words, sizeof header);
    return header;
}

static void post(const struct wf_mesh *mesh, int peer, uint64_t call)
{
    struct wf_header header = header_of(mesh->rank, peer, call);
    wf_header_post(mesh, peer, TEAM_CHANNEL, call, &header);
}

static bool has_header(const struct wf_mesh *mesh, int peer, uint64_t call)
{
    struct wf_header got, expected = header_of(peer, mesh->rank, call);
    if (!wf_header_peek(mesh, peer, TEAM_CHANNEL, call, &got))
        return false;
    EXPECT(memcmp(&got, &expected, sizeof got) == 0, "call %" PRIu64 " of rank %d", call, peer);
    return true;
}

static int peer_at(const struct wf_mesh *mesh, int distance)
{
    return (mesh->rank + distance) % TEAM_RANKS;
}

static char *outbox(const struct wf_mesh *mesh, int peer, uint64_t call)
{
    return wf_mesh_payload(mesh, peer, mesh->rank, TEAM_CHANNEL, call);
}

static char *inbox(const struct wf_mesh *mesh, int peer, uint64_t call)
{
    return wf_mesh_payload(mesh, mesh->rank, peer, TEAM_CHANNEL, call);
}

/* The payload is plain memory, so TSan checks that headers are both its flags and its credits. */
static void call_with_plain_payload(const struct wf_mesh *mesh, uint64_t first)
{
    for (uint64_t call = first; call != first + CALLS; call++) {
        for (int distance = 1; distance < TEAM_RANKS; distance++) {
            int peer = peer_at(mesh, distance);
            for (uint64_t i = 0; i < WORDS; i++)
                ((uint64_t *)outbox(mesh, peer, call))[i] = team_word(mesh->rank, peer, call, i);
            post(mesh, peer, call);
        }
        for (int distance = 1; distance < TEAM_RANKS; distance++) {
            int peer = peer_at(mesh, distance);
            AWAIT(has_header(mesh, peer, call));
            for (uint64_t i = 0; i < WORDS; i++)
                EXPECT(((uint64_t *)inbox(mesh, peer, call))[i] ==
                           team_word(peer, mesh->rank, call, i),
                       "call %" PRIu64, call);
        }
    }
}

CASE(threads_get_each_header_and_its_payload_across_the_tag_wrap)
{
    static_assert(CALLS > TAG_PERIOD, "every run meets a wrap");
    team_run(call_with_plain_payload, 0);
    team_run(call_with_plain_payload, 2 * TAG_PERIOD - CALLS / 2);
    team_run(call_with_plain_payload, ((uint64_t)1 << 32) - CALLS / 2);
}

CASE(a_header_with_any_stale_word_has_not_arrived)
{
    struct team team = team_create();
    const struct wf_mesh *sender = &team.meshes[1], *receiver = &team.meshes[2];
    for (uint64_t call = 0; call < 5 * TAG_PERIOD; call++) {
        uint64_t stale[sizeof(struct wf_header) / sizeof(uint64_t)];
        uint64_t *words = (uint64_t *)wf_mesh_mailbox(receiver, 2, 1, TEAM_CHANNEL, call);
        memcpy(stale, words, sizeof stale);
        EXPECT(!has_header(receiver, 1, call), "call %" PRIu64, call);
        for (size_t i = 0; i < WF_LENGTH(stale); i++) {
            post(sender, 2, call);
            words[i] = stale[i];
            EXPECT(!has_header(receiver, 1, call), "call %" PRIu64 ", word %zu", call, i);
        }
        post(sender, 2, call);
        EXPECT(has_header(receiver, 1, call), "call %" PRIu64, call);
    }
    team_destroy(&team);
}

CASE(a_header_carries_the_widest_signature_places_and_scalar)
{
    struct team team = team_create();
    struct wf_signature call = { WF_HEADER_VALUE_MASK, UINT32_MAX - 1, 0xfd, 0xc, 0xb, 0xfa };
    uint64_t offset = ((uint64_t)1 << WF_WINDOW_OFFSET_BITS) - 1;
    struct wf_header sent = wf_header_make(&call), got;
    sent.in = sent.out = wf_place(WF_MAX_WINDOW_ID, offset);
    wf_header_set_scalar(&sent, UINT64_MAX - 1);
    wf_header_post(&team.meshes[0], 1, TEAM_CHANNEL, 0, &sent);
    EXPECT(wf_header_peek(&team.meshes[1], 0, TEAM_CHANNEL, 0, &got), "no header");
    struct wf_signature back = wf_header_signature(&got);
    EXPECT(back.count == call.count && back.root == call.root && back.kind == call.kind &&
               back.type == call.type && back.op == call.op && back.tuning == call.tuning,
           "the signature");
    EXPECT(wf_header_scalar(&got) == UINT64_MAX - 1 && wf_place_offset(got.out) == offset,
           "the rest");
    team_destroy(&team);
}

CASE(headers_agree_on_the_signature_alone_and_share_windows_at_any_offset)
{
    static const struct wf_signature calls[] = { { 1, 1, 1, 1, 1, 1 }, { 2, 1, 1, 1, 1, 1 },
                                                 { 1, 2, 1, 1, 1, 1 }, { 1, 1, 2, 1, 1, 1 },
                                                 { 1, 1, 1, 2, 1, 1 }, { 1, 1, 1, 1, 2, 1 },
                                                 { 1, 1, 1, 1, 1, 2 } };
    struct wf_header mine = wf_header_make(&calls[0]);
    mine.in = mine.out = wf_place(1, 0);
    for (size_t i = 0; i < WF_LENGTH(calls); i++) {
        struct wf_header theirs = wf_header_make(&calls[i]);
        theirs.in = wf_place(i == 1 ? 2 : 1, 64);
        theirs.out = wf_place(i == 2 ? 2 : 1, 128);
        wf_header_set_scalar(&theirs, 3);
        EXPECT(wf_headers_agree(&mine, &theirs) == (i == 0), "signature %zu", i);
        EXPECT(wf_headers_share_windows(&mine, &theirs) == (i != 1 && i != 2), "places %zu", i);
    }
}

/* Lengths vary, so cells stay stale for a while. The header goes first and vouches for nothing. */
static void call_with_flagged_payload(const struct wf_mesh *mesh, uint64_t first)
{
    for (uint64_t call = first; call != first + CALLS; call++) {
        uint32_t flag = wf_cell_flag(call);
        uint64_t cells = 1 + call % (WORDS - 1), data;
        for (int distance = 1; distance < TEAM_RANKS; distance++) {
            int peer = peer_at(mesh, distance);
            post(mesh, peer, call);
            for (uint64_t i = 0; i < cells; i++)
                wf_cell_store(outbox(mesh, peer, call) + i * WF_CELL_BYTES,
                              team_word(mesh->rank, peer, call, i), flag);
        }
        for (int distance = 1; distance < TEAM_RANKS; distance++) {
            int peer = peer_at(mesh, distance);
            for (uint64_t i = 0; i < cells; i++) {
                AWAIT(wf_cell_load(inbox(mesh, peer, call) + i * WF_CELL_BYTES, flag, &data));
                EXPECT(data == team_word(peer, mesh->rank, call, i), "call %" PRIu64, call);
            }
            AWAIT(has_header(mesh, peer, call));
        }
        wf_cells_retire(mesh, TEAM_CHANNEL, call, 0, 1);
    }
}

CASE(threads_get_flagged_payload_across_wipes_and_the_flag_wrap)
{
    team_run(call_with_flagged_payload, 0);
    for (uint64_t wipe = 1; wipe <= 4; wipe *= 2)
        team_run(call_with_flagged_payload, wipe * WF_WIPE_PERIOD - CALLS / 2);
}

/* Fills rank 1's mailboxes for `call`, and counts the cells that pass for new a flag period later.
 * Of the calls in between it runs the ends of those near a wipe; the others leave cells alone. */
static uint32_t stale_cells_that_pass(uint64_t call, bool retire)
{
    enum { THREADS = 3 };
    struct team team = team_create();
    const struct wf_mesh *mesh = &team.meshes[1];
    uint32_t cells = mesh->layout.eager_bytes / WF_CELL_DATA_BYTES, passed = 0;
    uint64_t later = call + WF_FLAG_PERIOD, data;
    for (int peer = 0; peer < TEAM_RANKS; peer += 2)
        for (uint64_t i = 0; i < cells; i++)
            wf_cell_store(inbox(mesh, peer, call) + i * WF_CELL_BYTES, i, wf_cell_flag(call));
    for (uint64_t next = call; retire && next < later; next++) {
        for (uint32_t thread = 0; thread < THREADS; thread++)
            wf_cells_retire(mesh, TEAM_CHANNEL, next, thread, THREADS);
        if (next % WF_WIPE_PERIOD > 3 && next % WF_WIPE_PERIOD < WF_WIPE_PERIOD - 4)
            next = wf_round_up(next, WF_WIPE_PERIOD) - 4;
    }
    for (int peer = 0; peer < TEAM_RANKS; peer += 2)
        for (uint64_t i = 0; i < cells; i++)
            passed += wf_cell_load(inbox(mesh, peer, later) + i * WF_CELL_BYTES,
                                   wf_cell_flag(later), &data);
    team_destroy(&team);
    return passed;
}

CASE(a_cell_from_a_flag_period_ago_passes_for_new_unless_calls_retire_their_cells)
{
    static const uint64_t calls[] = {
        0, 1, 2, 3, 1001, WF_WIPE_PERIOD - 1, WF_WIPE_PERIOD + 2, WF_FLAG_PERIOD - 1, WF_FLAG_PERIOD
    };
    for (size_t i = 0; i < WF_LENGTH(calls); i++) {
        EXPECT(stale_cells_that_pass(calls[i], false) > 0, "call %" PRIu64, calls[i]);
        EXPECT(stale_cells_that_pass(calls[i], true) == 0, "call %" PRIu64, calls[i]);
    }
}

CASE(a_torn_cell_has_not_arrived)
{
    uint64_t data;
    for (uint64_t call = WF_FLAG_PERIOD - 2; call < WF_FLAG_PERIOD + 3; call++) {
        uint32_t flag = wf_cell_flag(call);
        struct wf_pair old = wf_cell_make(1, wf_cell_flag(call - 2)), fresh = wf_cell_make(2, flag);
        EXPECT(!wf_cell_open((struct wf_pair){ old.low, fresh.high }, flag, &data) &&
                   !wf_cell_open((struct wf_pair){ fresh.low, old.high }, flag, &data) &&
                   wf_cell_open(fresh, flag, &data),
               "call %" PRIu64, call);
    }
}
