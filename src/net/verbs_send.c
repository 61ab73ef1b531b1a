/* net/verbs_send.c: turning puts into writes, marks and notes, and posting those in order. */
#include <arpa/inet.h>
#include <string.h>

#include "base/clock.h"
#include "net/verbs_state.h"

#define NOTED_BYTES (WF_NOTE_BYTES / 2) /* up to here a put shares a packet with its flag */
#define LARGEST_WRITE_BYTES WF_MIB
#define REVIEW_NS WF_MS

static struct wf_verbs_shelf *shelf_of(struct wf_verbs *verbs, const struct wf_verbs_op *op)
{
    return op->kind == WF_VERBS_NOTE ? &verbs->notes : &verbs->chunks;
}

static void release(struct wf_verbs *verbs, struct wf_verbs_op *op)
{
    struct wf_verbs_shelf *shelf = shelf_of(verbs, op);
    if (op->storage == WF_IN_POOL)
        shelf->free.items[shelf->free.count++] = op->data;
    else if (op->storage == WF_ON_HEAP)
        free(op->data);
    op->next = verbs->spare_ops;
    verbs->spare_ops = op;
}

void wf_verbs_drop_queue(struct wf_verbs *verbs, struct wf_verbs_link *link)
{
    for (struct wf_verbs_op *op; (op = link->first);) {
        link->first = op->next;
        release(verbs, op);
    }
    link->last = NULL;
    link->on_heap = 0;
}

/* No flag may follow a put that was lost, so the link ends. */
static struct wf_verbs_op *starve(struct wf_verbs *verbs, struct wf_verbs_link *link)
{
    struct wf_error why;
    wf_fail_memory(&why, "room for a put");
    wf_verbs_fail(verbs, link, &why);
    return NULL;
}

/* Appends an op with `room` for bytes. NULL if the link is over. An op that has to wait, for the
 * connection or behind one that waits for the pool, must not hold a piece of the pool. */
static struct wf_verbs_op *append(struct wf_verbs *verbs, struct wf_verbs_link *link,
                                  enum wf_verbs_kind kind, int lane, size_t room)
{
    if (wf_verbs_is_over(link))
        return NULL;
    struct wf_verbs_op *op = verbs->spare_ops;
    if (op) {
        verbs->spare_ops = op->next;
    } else if ((op = malloc(sizeof *op))) {
        op->next_made = verbs->made_ops;
        verbs->made_ops = op;
    } else {
        return starve(verbs, link);
    }
    *op = (struct wf_verbs_op){
        .next_made = op->next_made, .kind = kind, .peer = link->peer, .lane = lane
    };
    bool pooled = link->state == WF_LINK_OPEN && link->on_heap == 0;
    *(link->last ? &link->last->next : &link->first) = op;
    link->last = op;
    if (room == 0)
        return op;
    struct wf_verbs_shelf *shelf = shelf_of(verbs, op);
    op->storage = pooled && shelf->free.count > 0 ? WF_IN_POOL : WF_ON_HEAP;
    link->on_heap += op->storage == WF_ON_HEAP;
    op->data = op->storage == WF_IN_POOL ? shelf->free.items[--shelf->free.count] : malloc(room);
    return op->data ? op : starve(verbs, link);
}

static bool move_to_pool(struct wf_verbs *verbs, struct wf_verbs_op *op)
{
    struct wf_verbs_shelf *shelf = shelf_of(verbs, op);
    if (shelf->free.count == 0)
        return false;
    char *piece = memcpy(shelf->free.items[--shelf->free.count], op->data, op->bytes);
    free(op->data);
    op->data = piece;
    op->storage = WF_IN_POOL;
    verbs->links[op->peer].on_heap--;
    return true;
}

/* Gives 0, or a value of errno. */
static int post(const struct wf_verbs *verbs, const struct wf_verbs_link *link,
                struct wf_verbs_op *op)
{
    const struct wf_verbs_lane *lane = &link->lanes[op->lane];
    struct ibv_sge part = { (uintptr_t)op->data, op->bytes, 0 };
    struct ibv_send_wr *refused,
        request = { .wr_id = (uintptr_t)op, .sg_list = &part, .num_sge = op->bytes > 0 };
    if (op->kind == WF_VERBS_TWIN) { /* Never inline: the CPU would copy the bytes. */
        part.lkey = lane->rail->twin.sources->lkey;
    } else if (op->bytes > 0) {
        const struct ibv_mr *region =
            wf_registrations_find(&lane->rail->registrations, op->data, op->bytes);
        part.lkey = region->lkey;
        request.send_flags = op->bytes <= lane->inline_bytes ? IBV_SEND_INLINE : 0;
    }
    if (op->kind == WF_VERBS_NOTE || op->kind == WF_VERBS_MARK) {
        request.opcode = IBV_WR_SEND_WITH_IMM;
        request.imm_data = htonl(wf_verbs_sender_tag(verbs->net.request.rank, op->lane));
    } else if (op->kind == WF_VERBS_TWIN) {
        const struct wf_verbs_twin_card *card = &verbs->twin_cards[link->peer];
        request.opcode = IBV_WR_RDMA_WRITE;
        request.wr.rdma.remote_addr = card->base + op->offset;
        request.wr.rdma.rkey = card->keys[lane->theirs.rail];
    } else {
        bool trial = op->kind == WF_VERBS_TRIAL;
        request.opcode = IBV_WR_RDMA_WRITE;
        request.wr.rdma.remote_addr =
            (trial ? link->their_trial : link->their_segment) + op->offset;
        request.wr.rdma.rkey = trial ? lane->theirs.trial_key : lane->theirs.segment_key;
    }
    return abs(ibv_post_send(lane->pair, &request, &refused));
}

/* Posts from the head of the queue while there is room. True if that was anything. */
static bool post_queue(struct wf_verbs *verbs, struct wf_verbs_link *link)
{
    bool moved = false;
    for (struct wf_verbs_op *op; link->state == WF_LINK_OPEN && (op = link->first); moved = true) {
        struct wf_verbs_lane *lane = &link->lanes[op->lane];
        if (lane->in_flight == WF_LANE_DEPTH || lane->rail->in_flight == WF_RAIL_DEPTH ||
            (op->storage == WF_ON_HEAP && !move_to_pool(verbs, op)))
            break;
        if ((errno = post(verbs, link, op))) {
            struct wf_error why;
            wf_fail_errno(&why, "a send cannot be posted");
            why = wf_verbs_blame(verbs, link, op->lane, why.what, "look for errors in `dmesg`");
            wf_verbs_fail(verbs, link, &why);
            return true;
        }
        if (!(link->first = op->next))
            link->last = NULL;
        if (link->in_flight++ == 0)
            link->quiet_since_ns = 0;
        lane->in_flight++;
        lane->rail->in_flight++;
    }
    return moved;
}

void wf_verbs_complete(struct wf_verbs *verbs, struct wf_verbs_op *op, enum ibv_wc_status status)
{
    struct wf_verbs_link *link = &verbs->links[op->peer];
    struct wf_verbs_lane *lane = &link->lanes[op->lane];
    if (status != IBV_WC_SUCCESS && !wf_verbs_is_over(link)) {
        struct wf_error why = wf_verbs_blame_send(verbs, link, op->lane, status);
        wf_verbs_fail(verbs, link, &why);
    }
    lane->proven |= status == IBV_WC_SUCCESS;
    link->quiet_since_ns = 0;
    link->in_flight--;
    lane->in_flight--;
    lane->rail->in_flight--;
    release(verbs, op);
}

/* Connects on first use. NULL if nothing can be sent. */
static struct wf_verbs_link *use_link(struct wf_verbs *verbs, int peer)
{
    struct wf_verbs_link *link = &verbs->links[peer];
    if (link->state == WF_LINK_UNUSED)
        wf_verbs_connect(verbs, link);
    if (!link->owed && link->state != WF_LINK_DEAD) {
        link->owed = true;
        link->next_owed = verbs->owed;
        verbs->owed = link;
    }
    return wf_verbs_is_over(link) ? NULL : link;
}

static void add_to_note(struct wf_verbs *verbs, struct wf_verbs_link *link,
                        struct wf_note_head head, const void *data)
{
    struct wf_verbs_op *op = link->last;
    if (!op || op->kind != WF_VERBS_NOTE || op->bytes + sizeof head + head.bytes > WF_NOTE_BYTES)
        op = append(verbs, link, WF_VERBS_NOTE, 0, WF_NOTE_BYTES);
    if (!op)
        return;
    memcpy(op->data + op->bytes, &head, sizeof head);
    if (head.bytes > 0)
        memcpy(op->data + op->bytes + sizeof head, data, head.bytes);
    op->bytes += (uint32_t)sizeof head + head.bytes;
}

static void add_mark(struct wf_verbs *verbs, struct wf_verbs_link *link, int lane)
{
    append(verbs, link, WF_VERBS_MARK, lane, 0);
    link->lanes[lane].marks++;
}

/* The first lane needs none: there the note itself follows the writes. */
static void fence(struct wf_verbs *verbs, struct wf_verbs_link *link)
{
    uint32_t lanes = link->unmarked & ~1U;
    link->unmarked = 0;
    for (uint32_t left = lanes; left; left &= left - 1)
        add_mark(verbs, link, __builtin_ctz(left));
    for (uint32_t left = lanes; left; left &= left - 1) {
        int lane = __builtin_ctz(left);
        add_to_note(verbs, link,
                    (struct wf_note_head){ link->lanes[lane].marks, 0, (uint32_t)lane }, NULL);
    }
    if (link->unflushed)
        add_to_note(verbs, link, (struct wf_note_head){ .fenced_lane = WF_NOTE_FLUSH }, NULL);
    link->unflushed = false;
}

/* Each piece is posted as soon as it is copied, so the adapter works during the next copy. */
static void write_pieces(struct wf_verbs *verbs, struct wf_verbs_link *link,
                         enum wf_verbs_kind kind, uint64_t offset, const char *data, size_t bytes,
                         bool copy)
{
    size_t most = verbs->chunks.piece_bytes;
    if (!copy)
        most = wf_clamp(wf_round_up(wf_div_up(bytes, (uint64_t)link->lane_count), most), most,
                        LARGEST_WRITE_BYTES);
    for (size_t at = 0, piece; at < bytes; at += piece) {
        piece = wf_min(bytes - at, most);
        if (copy && verbs->chunks.free.count == 0) {
            wf_verbs_poll(verbs);
            post_queue(verbs, link);
        }
        struct wf_verbs_op *op = append(verbs, link, kind, link->next_lane, copy ? piece : 0);
        if (!op)
            return;
        op->offset = offset + at;
        op->bytes = (uint32_t)piece;
        op->data = copy ? memcpy(op->data, data + at, piece) : (char *)data + at;
        link->unmarked |= 1U << link->next_lane;
        link->next_lane = (link->next_lane + 1) % link->lane_count;
        post_queue(verbs, link);
    }
}

static void put(struct wf_verbs *verbs, int peer, uint64_t offset, const void *data, size_t bytes,
                bool copy)
{
    struct wf_verbs_link *link = use_link(verbs, peer);
    if (!link)
        return;
    if (bytes <= WF_NET_FLAG_BYTES)
        fence(verbs, link);
    if (bytes <= NOTED_BYTES)
        add_to_note(verbs, link, (struct wf_note_head){ offset, (uint32_t)bytes, 0 }, data);
    else
        write_pieces(verbs, link, WF_VERBS_WRITE, offset, data, bytes, copy);
}

void wf_verbs_put(struct wf_net *net, int peer, uint64_t offset, const void *data, size_t bytes)
{
    put((struct wf_verbs *)net, peer, offset, data, bytes, true);
}

/* All rails have the same part of the segment registered. */
void wf_verbs_lend(struct wf_net *net, int peer, uint64_t offset, const void *data, size_t bytes)
{
    struct wf_verbs *verbs = (struct wf_verbs *)net;
    put(verbs, peer, offset, data, bytes,
        !wf_registrations_find(&verbs->rails[0]->registrations, data, bytes));
}

void wf_verbs_lend_twin(struct wf_net *net, int peer, uint64_t offset, uint64_t from, size_t bytes)
{
    struct wf_verbs *verbs = (struct wf_verbs *)net;
    struct wf_verbs_link *link = use_link(verbs, peer);
    if (!link)
        return;
    link->unflushed = verbs->twin_cards[peer].needs_flush;
    write_pieces(verbs, link, WF_VERBS_TWIN, offset, verbs->twin.base + from, bytes, false);
}

void wf_verbs_put_trial(struct wf_verbs *verbs, struct wf_verbs_link *link, int lane,
                        const void *data)
{
    if (!use_link(verbs, link->peer))
        return;
    add_mark(verbs, link, lane);
    struct wf_verbs_op *op = append(verbs, link, WF_VERBS_TRIAL, lane, WF_TRIAL_BYTES);
    if (!op)
        return;
    op->offset = (uint64_t)lane * WF_TRIAL_BYTES;
    op->bytes = WF_TRIAL_BYTES;
    memcpy(op->data, data, WF_TRIAL_BYTES);
    add_mark(verbs, link, lane);
}

/* A peer that has left acknowledges nothing, and needs nothing. The adapter's own limit on retries
 * comes first, but it may have none. */
static void review(struct wf_verbs *verbs, struct wf_verbs_link *link, uint64_t now_ns)
{
    if (link->quiet_since_ns) /* A link that keeps moving needs no lock. */
        wf_verbs_check_presence(verbs, link);
    if (!link->quiet_since_ns || link->in_flight == 0 || link->state != WF_LINK_OPEN) {
        link->quiet_since_ns = now_ns;
        return;
    }
    if (wf_control_elapsed_ns(link->quiet_since_ns) < verbs->patience_ns)
        return;
    int lane = 0;
    while (link->lanes[lane].in_flight == 0)
        lane++;
    struct wf_error why = wf_verbs_blame_send(verbs, link, lane, IBV_WC_SUCCESS);
    wf_verbs_fail(verbs, link, &why);
}

/* The puts of a failed link go on depending on this rank, whose wait brings the failure to light.
 */
static bool is_owed(const struct wf_verbs_link *link)
{
    return link->owed && link->state != WF_LINK_DEAD &&
           (link->first || link->in_flight > 0 || link->state == WF_LINK_FAILED);
}

bool wf_verbs_flush(struct wf_net *net)
{
    struct wf_verbs *verbs = (struct wf_verbs *)net;
    bool moved = false;
    if (!verbs->owed)
        return false;
    for (struct wf_verbs_link *link = verbs->owed; link; link = link->next_owed)
        moved |= post_queue(verbs, link);
    if (!moved)
        wf_verbs_poll(verbs);
    uint64_t now_ns = wf_now_ns();
    bool due = now_ns - verbs->reviewed_ns > REVIEW_NS;
    if (due)
        verbs->reviewed_ns = now_ns;
    for (struct wf_verbs_link **at = &verbs->owed, *link; (link = *at);) {
        if (due && is_owed(link))
            review(verbs, link, now_ns);
        if ((link->owed = is_owed(link))) {
            at = &link->next_owed;
        } else {
            *at = link->next_owed;
            moved = true;
        }
    }
    return moved;
}

bool wf_verbs_is_sending(struct wf_net *net, int peer)
{
    const struct wf_verbs *verbs = (struct wf_verbs *)net;
    if (peer != WF_ANY_PEER)
        return is_owed(&verbs->links[peer]);
    const struct wf_verbs_link *link = verbs->owed;
    while (link && !is_owed(link))
        link = link->next_owed;
    return link != NULL;
}
