/* fuzz/parcels.c: no messages from a carrier reach outside the segment, or land without the secret.
 */
#include "fuzz.h"
#include "net/porter.h"

#define FIRST_OFFSET 64
#define TARGETS_AT 128
#define SEGMENT_BYTES 1024

static bool post(struct wf_porter *porter, struct wf_load *intake)
{
    assert(porter->twin.base && intake->begin >= TARGETS_AT && intake->begin < intake->end &&
           intake->end <= SEGMENT_BYTES);
    return true;
}

/* Each message comes after a byte with its length. The secret is 0 if the first byte is even, and
 * that byte's next bit says that there is no twin. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    static const char zeros[SEGMENT_BYTES];
    if (bytes < 1)
        return 0;
    struct wf_net_peer common[2] = { { .remote = true } };
    struct wf_porter_peer peers[2] = { 0 };
    struct wf_porter porter = { .net = { .request = { .rank = 1,
                                                      .ranks = 2,
                                                      .segment = calloc(1, SEGMENT_BYTES),
                                                      .first_offset = FIRST_OFFSET,
                                                      .segment_bytes = SEGMENT_BYTES },
                                         .peers = common },
                                .peers = peers };
    peers[1].pass = data[0] % 2;
    porter.carrier = &(struct wf_carrier){ .post = post };
    porter.twin_loads.room_bytes = sizeof(uint64_t);
    if (!(data[0] & 2))
        porter.twin = (struct wf_twin){ .base = (char *)zeros, .targets_at = TARGETS_AT };
    bool has_secret = false;
    for (size_t at = 1, length; at < bytes; at += 1 + length) {
        length = wf_min(data[at], bytes - at - 1);
        char *parcel = fuzz_text(data + at + 1, length);
        has_secret |=
            length >= sizeof(uint64_t) && !memcmp(parcel, &peers[1].pass, sizeof(uint64_t));
        wf_porter_deliver(&porter, parcel, length);
        free(parcel);
        if (peers[0].route)
            wf_porter_post_intakes(&porter, peers[0].route);
    }
    assert(!memcmp(porter.net.request.segment, zeros, has_secret ? FIRST_OFFSET : SEGMENT_BYTES));
    assert(!peers[1].route && (has_secret || !common[0].cut));
    wf_porter_route_destroy(peers[0].route);
    wf_slabs_free(&porter.slabs);
    free(common[0].why_cut);
    free(porter.net.request.segment);
    return 0;
}
