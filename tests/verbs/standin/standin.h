/* standin/standin.h: a libibverbs whose adapters are a thread and a socket of each process.
 *
 * It has reliable connections with writes and sends, and is as unhelpful as the standard allows: it
 * reads a buffer late, lets queue pairs overtake each other, and keeps a write out of memory until
 * a send follows on its queue pair. Misuse aborts the process.
 *
 * It also registers the memory of the stub driver's GPUs. A write to that stays away even longer,
 * until the same adapter reads from the GPU, unless STANDIN_GPU_KEEPS_ORDER is set. Only a queue
 * pair that is connected to itself can read.
 *
 * The devices are those under WEFT_SYSTEM_ROOT. The sockets, and a file `trace`, are in the folder
 * STANDIN_WIRE. A device's file `fault` may hold one of these words, at any time:
 *   mute      its packets are lost             isolated  those to devices of other names are
 *   narrow    those over 1024 bytes are        garbling  its writes are changed
 *   locked    it registers no memory           full      it creates no queue pair
 * and about GPUs:
 *   no_dmabuf, no_peermem   it refuses that way to register          blind     it refuses both
 *   astray    its writes go elsewhere          unread    its reads fail
 *   loopless  its packets to itself are lost */
#pragma once
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/array.h"

#define PAIR_BITS 10 /* of a queue pair's number; the rest is the pid */
#define INLINE_BYTES 128

#define REQUIRE(condition)                                                  \
    do {                                                                    \
        if (!(condition)) {                                                 \
            fprintf(stderr, "the stand-in verbs require %s\n", #condition); \
            abort();                                                        \
        }                                                                   \
    } while (0)

struct context {
    struct ibv_context it;
    struct ibv_device device;
    int objects;
    WF_ARRAY(struct gpu_write *) unflushed;
};

struct region {
    struct ibv_mr it;
    struct region *next;
    unsigned access;
    char *view; /* of GPU memory, or NULL */
};

struct completions {
    struct ibv_cq it;
    WF_ARRAY(struct ibv_wc) entries;
    bool armed;
    unsigned unacknowledged;
};

struct receive {
    uint64_t id;
    struct ibv_sge part;
};

struct receives {
    struct ibv_srq it;
    WF_ARRAY(struct receive) posted;
    uint32_t depth;
};

struct send {
    struct ibv_send_wr request;
    struct ibv_sge part;
    char inlined[INLINE_BYTES];
};

struct packet;

struct pair {
    struct ibv_qp it;
    struct ibv_qp_attr to; /* as given for RTR */
    uint32_t depth;
    unsigned access;
    uint64_t patience_ns;

    WF_ARRAY(struct send) sends; /* the first is under way, one packet at a time */
    uint32_t sent_bytes, next_out, next_in;
    uint64_t due_ns, lost_since_ns;
    bool answer_due;
    enum ibv_wc_status answer;
    WF_ARRAY(struct packet *) unplaced;
};

/* The lock guards all of the above too. */
extern struct adapter {
    pthread_mutex_t lock;
    struct pair *pairs[1 << PAIR_BITS];
    struct region *regions;
} adapter;

bool has_fault(const struct ibv_context *context, const char *word);
void trace(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* NULL unless `key` gives the whole range of that domain such access. */
const struct region *find_region(const struct ibv_pd *domain, uint32_t key, uint64_t address,
                                 uint64_t bytes, unsigned access);

/* Where the adapter finds that address of a region. */
static inline char *reach(const struct region *region, uint64_t address)
{
    return (region->view ? region->view : (char *)region->it.addr) +
           (address - (uintptr_t)region->it.addr);
}

/* The first three are called without the lock. gpu_map gives a view, or NULL with errno set. */
bool is_on_gpu(const void *address);
char *gpu_map(const struct ibv_context *context, const void *base, size_t bytes, int dma_buf,
              uint64_t offset);
void gpu_unmap(const struct region *region);
void gpu_write(const struct region *region, uint64_t address, const char *data, uint64_t bytes);
void gpu_flush(struct context *context);

void complete(struct ibv_cq *queue, struct ibv_wc completion);

/* Puts a queue pair into the error state. Its first send ends with `status`. */
void break_pair(struct pair *pair, enum ibv_wc_status status);

/* The thread runs while any device is open. These two are called without the lock. */
void wire_hold(void);
void wire_release(void);
void wire_wake(void);
