/* shmem/conduits.c: filling, sending and emptying the rings.
 *
 * The segment holds the rings that this PE fills, the peers' counts, and the rings that they fill.
 * A batch is a put of what is new in each ring, and a flag with the counts. */
#include "shmem/conduits.h"

#include <string.h>
#include <sys/mman.h>

#include "shmem/ending.h"
#include "shmem/rma.h"

#define CONNECTING "connecting the hosts"

#define BUDGET_BYTES (32 * WF_MIB) /* for all rings, unless WEFT_STAGING_BYTES is set */
#define LEAST_RING_BYTES (16 * WF_KIB)
#define MOST_RING_BYTES WF_MIB

#define MOST_REPLIES 256 /* that a peer may owe */
#define MOST_BATCHES 64  /* on top of one that has yet to leave; it bounds the network's backlog */
#define BATCH_OVERHEAD_BYTES 256

enum ring { REQUESTS, REPLIES, RINGS };

/* What a PE tells a peer. Each is a position in a ring, which counts bytes and never wraps. */
struct counts {
    uint64_t filled[RINGS];
    uint64_t served; /* of the peer's requests: their credit, and their acknowledgement */
    uint64_t asked;  /* it wants to hear when its own are served up to here */
};

struct landing {
    struct wf_local local;
    uint32_t bytes, width;
};

struct conduit {
    struct counts mine;
    uint64_t lent[RINGS], told_served;
    uint64_t written;           /* the end of the latest request that writes, and has no reply */
    uint64_t booked, collected; /* positions in the peer's replies */
    uint64_t tickets, landed;   /* the same in numbers of replies */
    struct landing *landings;   /* MOST_REPLIES of them, from the first use on */
    unsigned batches;
    bool due;
};

static struct wf_net *net;
static char *segment;
static uint64_t ring_bytes, segment_bytes, unsent_bytes;
static struct conduit *conduits;
static int *due_list, due_count;

static uint64_t counts_offset(int pe)
{
    return (uint64_t)wf_pe.comm->ranks * RINGS * ring_bytes + (uint64_t)pe * sizeof(struct counts);
}

static uint64_t outgoing_offset(int pe, enum ring ring, uint64_t position)
{
    return ((uint64_t)pe * RINGS + ring) * ring_bytes + (position & (ring_bytes - 1));
}

static uint64_t incoming_offset(int pe, enum ring ring, uint64_t position)
{
    return segment_bytes - counts_offset(0) + outgoing_offset(pe, ring, position);
}

/* Acquire, for each of them: pairs with the network's landing of a flag. */
static const struct counts *counts_of(int pe)
{
    return (const struct counts *)(segment + counts_offset(pe));
}

uint32_t wf_conduits_chunk_bytes(void)
{
    return (uint32_t)ring_bytes / 8;
}

static uint64_t padded(uint64_t bytes)
{
    return wf_round_up(bytes, sizeof(uint64_t));
}

/* Where the entry after one of `bytes` starts. None starts where the largest would not fit. */
static uint64_t after(uint64_t position, uint64_t bytes)
{
    uint64_t end = position + padded(bytes), left = -end & (ring_bytes - 1);
    return left < sizeof(struct wf_request) + wf_conduits_chunk_bytes() ? end + left : end;
}

/* Collective. */
static enum wf_cause size_rings(struct wf_error *err)
{
    const struct wf_comm *comm = wf_pe.comm;
    uint64_t budget = (uint64_t)comm->settings.staging_bytes, all[WF_MAX_RANKS];
    struct wf_share share = { CONNECTING, &budget, all, sizeof budget, -1, NULL };
    WF_TRY(wf_session_gather(comm->session, WF_OK, &share, err));
    for (int pe = 0; pe < comm->ranks; pe++)
        budget = wf_min(budget, all[pe]);
    if (budget == (uint64_t)WF_UNSET)
        budget = BUDGET_BYTES;
    ring_bytes = MOST_RING_BYTES;
    while (ring_bytes > LEAST_RING_BYTES && 2 * counts_offset(0) > budget)
        ring_bytes /= 2;
    return WF_OK;
}

enum wf_cause wf_conduits_create(struct wf_net **out, struct wf_error *err)
{
    struct wf_comm *comm = wf_pe.comm;
    uint64_t ranks = (uint64_t)comm->ranks;
    WF_TRY(size_rings(err));
    segment_bytes = wf_round_up(counts_offset(comm->ranks), 64 * WF_KIB) + counts_offset(0);
    segment = mmap(NULL, segment_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (segment == MAP_FAILED)
        segment = NULL;
    else
        madvise(segment, segment_bytes, MADV_DONTFORK); /* A NIC may hold on to its pages. */
    conduits = calloc(ranks, sizeof *conduits);
    due_list = calloc(ranks, sizeof *due_list);
    WF_TRY(wf_session_agree(
        comm->session,
        segment && conduits && due_list ? WF_OK : wf_fail_memory(err, "the rings to other hosts"),
        CONNECTING, err));
    struct wf_net_request request = {
        .session = comm->session,
        .settings = &comm->settings,
        .rank = comm->rank,
        .ranks = comm->ranks,
        .segment = segment,
        .first_offset = counts_offset(0),
        .segment_bytes = segment_bytes,
        .backlog_bytes = RINGS * ring_bytes + (uint64_t)MOST_BATCHES * BATCH_OVERHEAD_BYTES,
    };
    WF_TRY(wf_net_create(&request, &net, err));
    wf_monitor_connect(&comm->monitor, net);
    *out = net;
    return WF_OK;
}

void wf_conduits_destroy(void)
{
    if (net)
        wf_monitor_connect(&wf_pe.comm->monitor, NULL);
    wf_net_destroy(net);
    if (segment)
        munmap(segment, segment_bytes);
    for (int pe = 0; conduits && pe < wf_pe.comm->ranks; pe++)
        free(conduits[pe].landings);
    free(conduits);
    free(due_list);
    net = NULL;
    segment = NULL;
    conduits = NULL;
    due_list = NULL;
    due_count = 0;
}

static void make_due(int pe)
{
    if (!conduits[pe].due)
        due_list[due_count++] = pe;
    conduits[pe].due = true;
}

static void lend(int pe, enum ring ring, uint64_t end)
{
    uint64_t from = conduits[pe].lent[ring];
    if (end > from)
        wf_net_lend(net, pe, incoming_offset(wf_pe.me, ring, from),
                    segment + outgoing_offset(pe, ring, from), end - from);
    conduits[pe].lent[ring] = conduits[pe].mine.filled[ring];
}

/* Accounts for an entry. The last of a lap goes at once, so what waits is always in one piece. */
static void fill(int pe, enum ring ring, uint64_t bytes)
{
    uint64_t *filled = &conduits[pe].mine.filled[ring], end = *filled + padded(bytes);
    *filled = after(*filled, bytes);
    if (*filled % ring_bytes == 0)
        lend(pe, ring, end);
    unsent_bytes += bytes;
    make_due(pe);
}

/* Of `bytes` that are packed on the one side. */
static struct wf_strides strides_of(ptrdiff_t to, ptrdiff_t from, uint32_t bytes, uint32_t width)
{
    return (struct wf_strides){ to, from, width ? bytes / width : 1, width ? width : bytes };
}

static bool book_reply(const char *call, struct conduit *conduit, struct landing landing)
{
    if (conduit->tickets - conduit->landed == MOST_REPLIES ||
        conduit->booked + padded(landing.bytes) - conduit->collected > ring_bytes)
        return false;
    if (!conduit->landings && !(conduit->landings = calloc(MOST_REPLIES, sizeof landing)))
        wf_end_job(call, "free some memory", "cannot allocate the books of a connection");
    conduit->landings[conduit->tickets % MOST_REPLIES] = landing;
    conduit->booked = after(conduit->booked, landing.bytes);
    wf_store_relaxed(&conduit->tickets, conduit->tickets + 1);
    return true;
}

bool wf_conduit_add(const char *call, int pe, const struct wf_request *request,
                    struct wf_local local, uint64_t *ticket)
{
    struct conduit *conduit = &conduits[pe];
    uint64_t position = conduit->mine.filled[REQUESTS];
    uint64_t bytes = sizeof *request + wf_request_payload_bytes(request);
    if (position + padded(bytes) - wf_load_acquire(&counts_of(pe)->served) > ring_bytes ||
        (wf_request_reply_bytes(request) > 0 &&
         !book_reply(call, conduit, (struct landing){ local, request->bytes, request->width })))
        return false;
    char *entry =
        memcpy(segment + outgoing_offset(pe, REQUESTS, position), request, sizeof *request);
    if (bytes > sizeof *request) {
        struct wf_strides strides = strides_of(1, local.stride, request->bytes, request->width);
        wf_copy_strided(entry + sizeof *request, local.at, &strides);
    }
    fill(pe, REQUESTS, bytes);
    if (request->kind == WF_REQUEST_PUT || request->kind == WF_REQUEST_UPDATE)
        conduit->written = conduit->mine.filled[REQUESTS];
    *ticket = conduit->tickets;
    return true;
}

void wf_conduit_ask(int pe)
{
    struct conduit *conduit = &conduits[pe];
    if (conduit->written == conduit->mine.asked)
        return;
    wf_store_relaxed(&conduit->mine.asked, conduit->written);
    if (wf_load_acquire(&counts_of(pe)->served) < conduit->written)
        make_due(pe);
}

uint64_t wf_conduits_unsent_bytes(void)
{
    return unsent_bytes;
}

static bool send_batch(int pe)
{
    struct conduit *conduit = &conduits[pe];
    if (!wf_net_is_sending(net, pe))
        conduit->batches = 0;
    if (conduit->batches == MOST_BATCHES)
        return false;
    conduit->batches++;
    for (enum ring ring = 0; ring < RINGS; ring++)
        lend(pe, ring, conduit->mine.filled[ring]);
    wf_net_put(net, pe, counts_offset(wf_pe.me), &conduit->mine, sizeof conduit->mine);
    conduit->told_served = conduit->mine.served;
    conduit->due = false;
    return true;
}

bool wf_conduits_send(void)
{
    int count = due_count;
    due_count = 0;
    unsent_bytes = 0;
    for (int i = 0; i < count; i++)
        if (!send_batch(due_list[i]))
            due_list[due_count++] = due_list[i];
    return wf_net_flush(net) || due_count < count;
}

bool wf_conduits_are_behind(void)
{
    return due_count > 0;
}

static _Noreturn void refuse(int pe, const char *why)
{
    wf_end_job("serving other hosts", "check that all PEs run the same program and release of Weft",
               "a request of PE %d %s", pe, why);
}

static void serve_one(int pe)
{
    struct counts *mine = &conduits[pe].mine;
    const char *entry = segment + incoming_offset(pe, REQUESTS, mine->served);
    struct wf_request request;
    memcpy(&request, entry, sizeof request);
    if (request.bytes > wf_conduits_chunk_bytes())
        refuse(pe, "is too large");
    const char *why =
        wf_request_serve(pe, &request, entry + sizeof request,
                         segment + outgoing_offset(pe, REPLIES, mine->filled[REPLIES]));
    if (why)
        refuse(pe, why);
    mine->served = after(mine->served, sizeof request + wf_request_payload_bytes(&request));
    if (wf_request_reply_bytes(&request) > 0)
        fill(pe, REPLIES, request.bytes);
}

/* Credit goes with other news, unless the peer asks for it or may soon need it. */
static bool serve(int pe)
{
    struct conduit *conduit = &conduits[pe];
    uint64_t filled = wf_load_acquire(&counts_of(pe)->filled[REQUESTS]);
    uint64_t asked = wf_load_acquire(&counts_of(pe)->asked), before = conduit->mine.served;
    if (filled - before > 2 * ring_bytes)
        refuse(pe, "lies outside its ring");
    while (conduit->mine.served < filled)
        serve_one(pe);
    if ((asked > conduit->told_served && asked <= conduit->mine.served) ||
        conduit->mine.served - conduit->told_served >= ring_bytes / 4)
        make_due(pe);
    return filled > before;
}

static bool collect(int pe)
{
    struct conduit *conduit = &conduits[pe];
    uint64_t filled = wf_load_acquire(&counts_of(pe)->filled[REPLIES]), before = conduit->landed;
    while (conduit->collected < filled && conduit->landed < conduit->tickets) {
        struct landing to = conduit->landings[conduit->landed % MOST_REPLIES];
        struct wf_strides strides = strides_of(to.local.stride, 1, to.bytes, to.width);
        wf_copy_strided(to.local.at, segment + incoming_offset(pe, REPLIES, conduit->collected),
                        &strides);
        conduit->collected = after(conduit->collected, to.bytes);
        wf_publish(&conduit->landed, conduit->landed + 1); /* Pairs with has_replied. */
    }
    return conduit->landed > before;
}

bool wf_conduits_advance(void)
{
    bool moved = wf_net_receive(net);
    for (int pe = 0; pe < wf_pe.comm->ranks; pe++) {
        if (wf_pe_is_mapped(pe))
            continue;
        moved |= serve(pe);
        moved |= collect(pe);
    }
    return wf_conduits_send() || moved;
}

static bool has_replied(int pe, uint64_t ticket)
{
    return wf_load_acquire(&conduits[pe].landed) >= ticket;
}

struct wf_debt wf_conduit_debt(int pe)
{
    return (struct wf_debt){ wf_load_relaxed(&conduits[pe].mine.asked),
                             wf_load_relaxed(&conduits[pe].tickets) };
}

bool wf_conduit_has_paid(int pe, struct wf_debt debt)
{
    return wf_load_acquire(&counts_of(pe)->served) >= debt.served && has_replied(pe, debt.ticket);
}

uint64_t wf_conduit_progress(int pe)
{
    return wf_load_relaxed(&counts_of(pe)->served) + wf_load_relaxed(&conduits[pe].landed);
}
