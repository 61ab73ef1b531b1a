/* gpu/kernels/routed_links.cuh: what MappedLinks is to transfers.cuh, between hosts. */
#pragma once
#include "gpu/kernels/routes.cuh"

struct RoutedLinks {
    const wf_gpu_comm &comm;
    const wf_gpu_routes &routes;

    WF_DEVICE Router router(uint32_t channel) const
    {
        return { comm, routes, channel };
    }

    WF_DEVICE const wf_mesh &inbound(int peer) const
    {
        return router(0).inbound(peer);
    }

    WF_DEVICE LaneState *lanes() const
    {
        return annex().lanes;
    }

    /* A lane stays with one thread, which is the only one to touch its ticket. */
    WF_DEVICE void open(int lane) const
    {
        annex().lane_tickets[lane] = NO_TICKET;
    }

    WF_DEVICE void note_receive(int table, wf_link link) const
    {
        annex().parcels[table][warp_lane()] = { {}, (int16_t)link.peer, (int16_t)link.channel, -1 };
    }

    WF_DEVICE char *start_send(int table, wf_link link, uint64_t number, uint64_t bytes,
                               int lane) const
    {
        const Router::Message message = {
            Router::offset_in(*link.mesh, link.peer, wf_link_send_slot(link, number)),
            Router::offset_in(*link.mesh, link.mesh->rank, wf_link_receive_slot(link, number))
        };
        annex().parcels[table][warp_lane()] = { router(link.channel).put_of(message, bytes),
                                                (int16_t)link.peer, (int16_t)link.channel, lane };
        return router(link.channel).outbound(link.peer, message);
    }

    /* A thread has at most one of the two. */
    WF_DEVICE void post(int table, wf_signal taken, wf_signal sent) const
    {
        const wf_signal flag = sent.at ? sent : taken;
        if (flag.at) {
            const Parcel parcel = annex().parcels[table][warp_lane()];
            const uint64_t at = Router::offset_in(inbound(parcel.peer), parcel.peer, flag.at);
            const uint64_t ticket =
                router(parcel.channel).signal(parcel.peer, parcel.put, at, { flag.value });
            if (sent.at)
                annex().lane_tickets[parcel.lane] = ticket;
        }
        wf_warp_sync();
    }

    /* Credits are not awaited: a sender that lacks one has more to send than was received. */
    WF_DEVICE bool settle(int count, const wf_transfer *transfers) const
    {
        bool good = true;
#pragma unroll 1
        for (int i = warp_lane(); good && i < count; i += WF_WARP) {
            const wf_lane lane = lanes()[i].lane;
            const wf_signature last =
                wf_transfer_signature(WF_SENDING, transfers[lane.first + lane.count - 1].bytes);
            good = router(lane.channel)
                       .settle(lane.peer, annex().lane_tickets[i], 0, wf_header_make(&last));
        }
        return warp_all(good);
    }
};
