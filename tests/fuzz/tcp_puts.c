/* fuzz/tcp_puts.c: no bytes on two lanes from a peer reach outside the segment. */
#include <unistd.h>

#include "fuzz.h"
#include "net/tcp_state.h"

#define LANES 2
#define FIRST_OFFSET 64
#define SEGMENT_BYTES 1024

/* The first byte gives the size of the pieces, and the second which of them go to which lane. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    static const char zeros[FIRST_OFFSET];
    if (bytes < 2 || bytes > 16 * WF_KIB)
        return 0;
    struct wf_tcp_input inputs[LANES] = { 0 };
    struct wf_tcp_peer peer = { .inputs = { &inputs[0], &inputs[1] } }, *peers = &peer;
    struct wf_net_peer common = { .remote = true };
    struct pollfd polls[LANES];
    struct wf_tcp tcp = {
        .net = { .request = { .segment = calloc(1, SEGMENT_BYTES),
                              .first_offset = FIRST_OFFSET,
                              .segment_bytes = SEGMENT_BYTES },
                 .peers = &common },
        .peers = &peers,
        .inputs = { peer.inputs, LANES, LANES },
        .polls = { polls, LANES, LANES },
    };
    int ends[LANES][2];
    for (int lane = 0; lane < LANES; lane++) {
        int made = socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends[lane]);
        assert(made == 0);
        polls[lane] = (struct pollfd){ inputs[lane].port.fd = ends[lane][0], POLLIN, 0 };
    }
    for (size_t at = 2, piece = 0; at < bytes; at += data[0] + 1U, piece++) {
        wf_socket_send(ends[data[1] >> piece % 8 & 1][1], data + at,
                       wf_min(data[0] + 1U, bytes - at), -1);
        while (wf_tcp_receive(&tcp.net))
            ;
    }
    assert(memcmp(tcp.net.request.segment, zeros, sizeof zeros) == 0);
    assert(common.cut == (inputs[0].ended || inputs[1].ended));
    for (int i = 0; i < 2 * LANES; i++)
        close(ends[i / 2][i % 2]);
    free(common.why_cut);
    free(tcp.net.request.segment);
    return 0;
}
