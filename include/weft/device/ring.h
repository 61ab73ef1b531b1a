/* weft/device/ring.h: the rings through which programs' kernels reach other hosts.
 *
 * A request travels as a parcel in the link to its peer. The proxy of that peer checks it, and
 * enters it as a delivery in the inbox, from which a kernel carries it out. Both rings are in host
 * memory. Their counts are in the GPU's, since PCIe has no atomics to rely on.
 *
 * Any number of threads post. One claims slots, waits for room, and fills them. Parcels leave in
 * the order of their tickets, so a ticket must not be held across a wait for anything but room. A
 * reply comes back into the slots of its own request, so serving one never waits.
 *
 * The words of a parcel or a delivery themselves show whether all of them are there, in whatever
 * order they cross PCIe. So neither costs a fence or a second trip. All of this is part of the ABI;
 * see state.h. */
#pragma once
#include <weft/device/operators.h>

#define WEFT_SLOT_BYTES 256  /* of payload */
#define WEFT_INLINE_BYTES 16 /* so many travel in the parcel itself */
#define WEFT_VECTOR_BYTES 16
#define WEFT_RECORD_WORDS 8 /* of a parcel or a delivery */

#define WEFT_HEAP_WINDOW UINT32_MAX /* the id of NVSHMEM's symmetric heap */

enum weft_parcel_kind {
    WEFT_WINDOW_PUT, /* GIN's: bytes for a window, and then a signal */
    WEFT_HEAP_PUT,   /* the same for the heap */
    WEFT_HEAP_APPLY, /* `op` with `operand`, on the `bytes` at `offset` */
    WEFT_HEAP_FETCH, /* the same, and the reply is what they were */
    WEFT_HEAP_GET,
};

/* What `data` holds in a parcel that is not a put. */
#define WEFT_EXPECTED 0  /* for WEFT_SET_IF */
#define WEFT_RETURN_TO 0 /* where a get's reply is to land, or 0 if the poster takes it itself */
#define WEFT_TAKEN 1     /* 0 until the reply has been read */

/* A parcel is posted over zeros, and then has here in `end` how many other words are not zero. */
#define WEFT_TALLY_SHIFT 61

/* Windows have the same ids on all ranks. */
struct __attribute__((aligned(16))) weft_parcel {
    uint64_t end; /* the ticket after its last slot */
    uint64_t offset;
    union {
        uint32_t window;
        uint32_t fences; /* for the heap: where this changes, all earlier parcels land first */
    };
    uint32_t bytes;
    uint32_t signal_window; /* 0: there is no signal */
    uint8_t kind, op;       /* the second is an enum weft_operator */
    uint16_t width;         /* of the elements, if they lie apart; else 0 */
    union {
        uint64_t operand;
        int64_t step; /* bytes from one element to the next, in the heap */
    };
    union {
        uint64_t signal_word;
        int64_t own_step; /* the same, in the poster's memory */
    };
    uint64_t data[WEFT_INLINE_BYTES / 8];
};

/* Written by the proxy. Each is a ticket, below which all are as it says. */
struct weft_link_news {
    uint64_t freed;   /* they and their replies have landed, so their slots may be filled again */
    uint64_t settled; /* they are delivered even if this process ends */
    uint64_t served;  /* they have landed, and their replies are in their slots */
};

/* In a count of the GPU's: one thread is asking the host's memory, for all that want to know. */
#define WEFT_BUSY ((uint64_t)1 << 63)

struct weft_link {
    struct weft_parcel *parcels; /* NULL for a rank that has no link */
    char *payloads; /* with room after the last slot, so that no payload has to wrap around */
    const struct weft_link_news *news;
    uint64_t slots; /* a power of two */
    uint64_t claimed;
    struct weft_link_news known; /* some earlier values, each perhaps with WEFT_BUSY */
    uint64_t lock;               /* for signals to a mapped rank without atomics */
};

WEFT_INLINE bool weft_parcel_is_put(const struct weft_parcel *parcel)
{
    return parcel->kind <= WEFT_HEAP_PUT;
}

WEFT_INLINE bool weft_parcel_has_reply(const struct weft_parcel *parcel)
{
    return parcel->kind >= WEFT_HEAP_FETCH;
}

/* Whether it is a put whose bytes are in `data`. */
WEFT_INLINE bool weft_parcel_is_inline(const struct weft_parcel *parcel)
{
    return weft_parcel_is_put(parcel) && parcel->bytes <= WEFT_INLINE_BYTES && !parcel->width;
}

/* A parcel takes at most a quarter of the ring, so credits may be held back until there are as
 * many. */
WEFT_INLINE uint64_t weft_most_parcel_bytes(uint64_t slots)
{
    return slots / 4 * WEFT_SLOT_BYTES - WEFT_VECTOR_BYTES;
}

/* A payload is aligned as its place in the window is. */
WEFT_INLINE uint64_t weft_payload_offset(uint64_t slots, uint64_t ticket, uint64_t offset)
{
    return (ticket & (slots - 1)) * WEFT_SLOT_BYTES + offset % WEFT_VECTOR_BYTES;
}

WEFT_INLINE uint64_t weft_parcel_slots(uint64_t offset, uint64_t bytes)
{
    return bytes <= WEFT_INLINE_BYTES
               ? 1
               : (offset % WEFT_VECTOR_BYTES + bytes + WEFT_SLOT_BYTES - 1) / WEFT_SLOT_BYTES;
}

WEFT_INLINE uint64_t weft_link_claim(struct weft_link *link, uint64_t slots)
{
    return weft_fetch_add_relaxed(&link->claimed, slots);
}

/* Whether a word of the news has reached `ticket`. Crosses PCIe only if `known` is too old, and no
 * other thread is doing so. */
WEFT_INLINE bool weft_news_reaches(uint64_t *known, const uint64_t *news, uint64_t ticket)
{
    /* Acquire, both: they pair with the proxy's release, the first by way of the sum below. They
     * bring the replies, and the network's reads of the slots are over. */
    const uint64_t before = weft_load_acquire(known);
    if (ticket <= (before & ~WEFT_BUSY))
        return true;
    if (before & WEFT_BUSY || !weft_swap_if(known, before, before | WEFT_BUSY))
        return false;
    const uint64_t now = weft_load_acquire(news);
    if (now != before)
        weft_publish_begin_on_gpu();
    weft_publish_sum(known, now - before - WEFT_BUSY);
    return ticket <= now;
}

WEFT_INLINE bool weft_link_has_freed(struct weft_link *link, uint64_t end)
{
    return weft_news_reaches(&link->known.freed, &link->news->freed, end);
}

WEFT_INLINE bool weft_link_is_settled(struct weft_link *link, uint64_t end)
{
    return weft_news_reaches(&link->known.settled, &link->news->settled, end);
}

WEFT_INLINE bool weft_link_has_served(struct weft_link *link, uint64_t end)
{
    return weft_news_reaches(&link->known.served, &link->news->served, end);
}

/* The slots below this are known to be free. */
WEFT_INLINE uint64_t weft_link_known_room(const struct weft_link *link)
{
    const uint64_t slots = link->slots;
    return slots + (weft_load_acquire(&link->known.freed) & ~WEFT_BUSY); /* as above */
}

/* For the slots below `end`. Crosses PCIe about once a lap. */
WEFT_INLINE bool weft_link_has_room(struct weft_link *link, uint64_t end)
{
    return end <= link->slots || weft_link_has_freed(link, end - link->slots);
}

WEFT_INLINE struct weft_parcel *weft_link_slot(const struct weft_link *link, uint64_t ticket)
{
    return &link->parcels[ticket & (link->slots - 1)];
}

/* Where the bytes of a put that is not inline go once there is room, or where a reply is once it
 * has been served. */
WEFT_INLINE char *weft_link_payload(const struct weft_link *link, uint64_t ticket,
                                    const struct weft_parcel *parcel)
{
    return link->payloads + weft_payload_offset(link->slots, ticket, parcel->offset);
}

WEFT_INLINE uint64_t weft_tally(const uint64_t *words)
{
    uint32_t tally = 0;
    for (int i = 1; i < WEFT_RECORD_WORDS; i++)
        tally += words[i] != 0;
    return tally;
}

/* Completes the words of a parcel, given the ticket after its last slot. */
WEFT_INLINE void weft_parcel_seal(uint64_t *words, uint64_t end)
{
    words[0] = end | weft_tally(words) << WEFT_TALLY_SHIFT;
}

/* For a poster that has sealed the words, and made the fence of weft_link_post itself. */
WEFT_INLINE void weft_link_publish(const struct weft_link *link, uint64_t ticket,
                                   const uint64_t *words)
{
    uint64_t *slot = (uint64_t *)weft_link_slot(link, ticket);
    for (int i = 0; i < WEFT_RECORD_WORDS; i += 2)
        weft_publish_two(slot + i, words + i);
}

/* Once the bytes are there. */
WEFT_INLINE void weft_link_post(const struct weft_link *link, uint64_t ticket,
                                const struct weft_parcel *parcel)
{
    uint64_t words[WEFT_RECORD_WORDS];
    /* Or nvcc loads single bytes, into a register each. */
    __builtin_memcpy(words, __builtin_assume_aligned(parcel, 8), sizeof words);
    weft_parcel_seal(words, ticket + weft_parcel_slots(parcel->offset, parcel->bytes));
    /* Release: the first pairs with weft_link_peek, and publishes the payload. The second puts the
     * poster's accesses before what other threads will land here in answer. */
    if (weft_parcel_is_put(parcel) && !weft_parcel_is_inline(parcel))
        weft_publish_begin();
    else if (parcel->signal_window ||
             (parcel->kind == WEFT_HEAP_GET && parcel->data[WEFT_RETURN_TO]))
        weft_publish_begin_on_gpu();
    weft_link_publish(link, ticket, words);
}

/* For the proxy. Gives the parcel's `end` once all of it is there, and else 0. The slot must be
 * zero again before it is freed. */
WEFT_INLINE uint64_t weft_link_peek(const struct weft_link *link, uint64_t ticket)
{
    const uint64_t *slot = (const uint64_t *)weft_link_slot(link, ticket);
    uint64_t words[WEFT_RECORD_WORDS];
    /* Acquire, all: they pair with weft_link_post, and bring the payload. */
    if (!(words[0] = weft_load_acquire(slot)))
        return 0;
    for (int i = 1; i < WEFT_RECORD_WORDS; i++)
        words[i] = weft_load_acquire(slot + i);
    return weft_tally(words) < words[0] >> WEFT_TALLY_SHIFT
               ? 0
               : words[0] % ((uint64_t)1 << WEFT_TALLY_SHIFT);
}

/* For a poster that has read its reply. Until then it must wait for nothing else, since its slots
 * hold the ring up. */
WEFT_INLINE void weft_link_give_back(const struct weft_link *link, uint64_t ticket)
{
    /* Release: pairs with the proxy's acquire. The reads of the reply are over. */
    weft_store_release(&weft_link_slot(link, ticket)->data[WEFT_TAKEN], 1);
}

/* Deliveries that land together make all their copies, and then all their operations, but for
 * these. */
enum weft_delivery_flag {
    WEFT_AFTER_OPERATIONS = 1, /* its operation follows the earlier ones */
    WEFT_AFTER_ALL = 2,        /* it and the later ones follow all that are earlier */
    WEFT_SEEN_BY_PEERS = 4,    /* that order holds for other GPUs and the host too */
    WEFT_SCATTERS = 8,         /* the elements at `to` are `operand` bytes apart */
    WEFT_GATHERS = 16,         /* those at `from` are */
};

/* A parcel or a reply that has arrived, with the addresses by which the GPU knows its places. It is
 * a copy of `bytes`, and then an atomic operation. */
struct __attribute__((aligned(16))) weft_delivery {
    uint64_t stamp;   /* 0 once it has landed */
    char *to;         /* with no bytes: for the operation's result, or NULL */
    const char *from; /* NULL if `data` holds the bytes */
    uint32_t bytes;
    uint8_t flags, op;
    uint16_t width; /* of the word, or of the elements */
    void *word;     /* NULL if there is no operation */
    uint64_t operand;
    uint64_t data[WEFT_INLINE_BYTES / 8];
};

/* In the inbox, the top bit of each word but the stamp says in which lap it was written. The last
 * words need that bit themselves, and keep it in the stamp, below the delivery's number plus 1. */
#define WEFT_FULL_WORDS 3

/* In an inbox's count: the mover is running, and lands better than a kernel that waits. */
#define WEFT_ATTENDED ((uint64_t)1 << 62)

/* One group of threads at a time looks for deliveries, and lands some.
 *
 * A GPU's loads from the same 32 bytes of host memory cross PCIe one after the other. So the ring
 * is followed by one of echoes. An echo starts each half with the two words that end it in the
 * delivery, and a thread gets all eight in one trip. */
struct weft_inbox {
    struct weft_delivery *deliveries; /* NULL if there are no links */
    uint64_t slots;                   /* a power of two */
    uint64_t next; /* the first that has not landed, perhaps with WEFT_BUSY and WEFT_ATTENDED */
};

/* Gives the first that has not landed, or WEFT_BUSY if the count has that or a bit of `unless`. */
WEFT_INLINE uint64_t weft_inbox_take(struct weft_inbox *inbox, uint64_t unless)
{
    const uint64_t next = weft_load_relaxed(&inbox->next);
    /* Acquire: pairs with weft_inbox_leave; brings the earlier deliveries. */
    return next & (WEFT_BUSY | unless) || !weft_swap_if(&inbox->next, next, next | WEFT_BUSY)
               ? WEFT_BUSY
               : next & ~WEFT_ATTENDED;
}

WEFT_INLINE struct weft_delivery *weft_inbox_slot(const struct weft_inbox *inbox, uint64_t number)
{
    return &inbox->deliveries[number & (inbox->slots - 1)];
}

WEFT_INLINE uint64_t *weft_inbox_echo(const struct weft_inbox *inbox, uint64_t number)
{
    return (uint64_t *)(weft_inbox_slot(inbox, number) + inbox->slots);
}

WEFT_INLINE uint64_t weft_inbox_lap(const struct weft_inbox *inbox, uint64_t number)
{
    return (uint64_t) !(number & inbox->slots) << 63;
}

/* For the proxy, once the slot's last delivery has landed. */
WEFT_INLINE void weft_inbox_enter(const struct weft_inbox *inbox, uint64_t number,
                                  const struct weft_delivery *delivery)
{
    uint64_t words[WEFT_RECORD_WORDS], *slot = (uint64_t *)weft_inbox_slot(inbox, number);
    uint64_t stamp = (number + 1) << WEFT_FULL_WORDS;
    __builtin_memcpy(words, delivery, sizeof words);
    for (int i = 0; i < WEFT_FULL_WORDS; i++)
        stamp |= words[WEFT_RECORD_WORDS - 1 - i] >> 63 << i;
    for (int i = 1; i < WEFT_RECORD_WORDS; i++) {
        const uint64_t word = words[i] << 1 >> 1 | weft_inbox_lap(inbox, number);
        weft_store_relaxed(slot + i, word); /* Kernels of version 1.0 read only these. */
        if (i & 2)
            weft_store_relaxed(weft_inbox_echo(inbox, number) + i - 2, word);
    }
    weft_store_release(slot, stamp); /* Pairs with weft_inbox_peek; publishes the payload. */
}

/* False until that delivery is there, and *delivery then means nothing. */
WEFT_INLINE bool weft_inbox_peek(const struct weft_inbox *inbox, uint64_t number,
                                 struct weft_delivery *delivery)
{
    const uint64_t *slot = (const uint64_t *)weft_inbox_slot(inbox, number);
    const uint64_t lap = weft_inbox_lap(inbox, number);
    uint64_t words[WEFT_RECORD_WORDS], stale = 0;
    for (int i = 2; i < WEFT_RECORD_WORDS; i += 2)
        weft_load_two_relaxed(i & 2 ? weft_inbox_echo(inbox, number) + i - 2 : slot + i, words + i);
    /* Acquire: pairs with weft_inbox_enter. It comes last, so that all are in flight together. */
    weft_load_two_acquire(slot, words);
    for (int i = 1; i < WEFT_RECORD_WORDS; i++)
        stale |= words[i] ^= lap;
    for (int i = 0; i < WEFT_FULL_WORDS; i++)
        words[WEFT_RECORD_WORDS - 1 - i] |= words[0] >> i << 63;
    __builtin_memcpy(delivery, words, sizeof words);
    return words[0] >> WEFT_FULL_WORDS == number + 1 && !(stale >> 63);
}

/* Both need a fence after a landing, of system scope if that was WEFT_SEEN_BY_PEERS. */
WEFT_INLINE void weft_inbox_confirm(const struct weft_inbox *inbox, uint64_t number)
{
    weft_publish(&weft_inbox_slot(inbox, number)->stamp, 0);
}

WEFT_INLINE void weft_inbox_leave(struct weft_inbox *inbox, uint64_t landed)
{
    weft_publish_sum(&inbox->next, landed - WEFT_BUSY);
}
