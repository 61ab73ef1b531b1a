/* gpu/kernels/routes.cuh: reaching a peer through its mapped segment, or through the proxy.
 *
 * The protocols' functions give addresses as if all segments lay at one stride. Their offsets
 * within a segment are right for every peer, and this file turns those into the real thing. */
#pragma once
#include "gpu/kernels/board.cuh"
#include "gpu/routed_arguments.h"

/* What a thread owes a peer once a table of transfers has been moved. */
struct Parcel {
    wf_queue_put put;
    int16_t peer, channel;
    int lane; /* of a send */
};

/* The tickets are each the latest for a member or a lane, or NO_TICKET. */
struct Annex {
    wf_gpu_team team; /* of the current stage */
    uint64_t header_tickets[WF_MAX_GPU_RANKS], beat_tickets[WF_MAX_GPU_RANKS];
    LaneState lanes[WF_MAX_ROUTED_LANES];
    uint64_t lane_tickets[WF_MAX_ROUTED_LANES];
    uint64_t owed[WF_MAX_PHASES][WF_MAX_GPU_RANKS]; /* what each table sends to each member */
    Parcel parcels[2][WF_WARP];
};

#define NO_TICKET UINT64_MAX

WF_INLINE Annex &annex()
{
    return wf_shared_annex<Annex>();
}

/* `mesh` is the one whose own segment the peer writes to. Any word of a header vouches for the
 * payload, so one acquire does. It is issued with the other loads and not after them, since each
 * crosses PCIe. */
WF_INLINE bool has_routed_header(const wf_mesh &mesh, int peer, uint64_t call, wf_header *theirs)
{
    const bool whole = wf_header_peek(&mesh, peer, wf_block(), call, theirs);
    const char *mailbox = wf_mesh_mailbox(&mesh, mesh.rank, peer, wf_block(), call);
    /* Acquire: pairs with Router::signal, or with the landing of a flag; brings the payload. */
    const uint64_t word = wf_load_acquire((const uint64_t *)mailbox) ^ wf_header_tag(call);
    return whole && word <= WF_HEADER_VALUE_MASK;
}

struct Router {
    const wf_gpu_comm &comm;
    const wf_gpu_routes &routes;
    uint32_t channel;

    WF_DEVICE const wf_queue *queue() const
    {
        return &routes.queues[channel % WF_MAX_QUEUES];
    }

    WF_DEVICE bool is_remote(int peer) const
    {
        return wf_gpu_is_remote(&routes, peer);
    }

    /* The mesh in whose own segment the peer's flags and messages are. */
    WF_DEVICE const wf_mesh &inbound(int peer) const
    {
        return is_remote(peer) ? routes.landing : comm.mesh;
    }

    static WF_DEVICE uint64_t offset_in(const wf_mesh &mesh, int owner, const void *at)
    {
        return (uintptr_t)at - (uintptr_t)wf_mesh_segment(&mesh, owner);
    }

    /* A message for a peer, by its offset there and by that of the peer's counterpart here. */
    struct Message {
        uint64_t there, here;
    };

    /* Where the workers store it. */
    WF_DEVICE char *outbound(int peer, Message message) const
    {
        return is_remote(peer) ? routes.staging + message.here
                               : wf_gpu_mapped_segment(&routes, &comm.mesh, peer) + message.there;
    }

    WF_DEVICE wf_queue_put put_of(Message message, uint64_t bytes) const
    {
        return { routes.staging_at + message.here, routes.landing_at + message.there, bytes };
    }

    /* The proxy never waits for a peer, so this wait names none. False if it gave up. */
    WF_DEVICE bool await_room(uint64_t ticket) const
    {
        for (Wait wait = { comm }; !wf_queue_has_room(queue(), ticket);)
            if (wait.due() && !wait.look())
                return false;
        return true;
    }

    /* For one thread, which has seen the stores that it vouches for. Has `words` appear at offset
     * `at` of the peer's segment after those, and after `put` if the peer is remote.
     *
     * A ticket that is given up is never stamped. That stops the queue for good, so no later signal
     * can pass the lost put, and the wait for it to settle fails. */
    template <uint32_t Words>
    WF_DEVICE uint64_t signal(int peer, wf_queue_put put, uint64_t at,
                              const uint64_t (&words)[Words]) const
    {
        static_assert(Words <= WF_SIGNAL_WORDS, "one descriptor holds them");
        const bool remote = is_remote(peer);
        const uint64_t ticket = remote ? wf_queue_claim(queue()) : NO_TICKET;
        const bool posts = remote && await_room(ticket);
        if (posts)
            wf_queue_fill(queue(), ticket, peer, put, routes.landing_at + at, words, Words);
        wf_publish_begin(); /* In one place, so that a warp pays for it once. */
        if (posts)
            wf_queue_stamp(queue(), ticket);
        if (remote)
            return ticket;
        uint64_t *flags = (uint64_t *)(wf_gpu_mapped_segment(&routes, &comm.mesh, peer) + at);
#pragma unroll
        for (uint32_t i = 0; i < Words; i++)
            wf_publish(flags + i, words[i]);
        return ticket;
    }

    /* A call is over only once what the peer needs from it has left this process, as it has on one
     * host. So whatever the program does next, the peer can finish. False if it gave up. */
    WF_DEVICE bool settle(int peer, uint64_t ticket, uint64_t call, const wf_header &header) const
    {
        return ticket == NO_TICKET || wait_for(comm, call, header, [&] {
                   return wf_queue_is_settled(queue(), peer, ticket) ? -1 : peer;
               });
    }
};
