/* fuzz/relay.c: whatever a peer writes in its ring, a delivery stays within the ring and a window.
 */
#include "fuzz.h"
#include "link/relay_state.h"

#define SLOTS 8

static bool lies_in(const void *base, uint64_t capacity, const void *start, uint64_t bytes)
{
    uint64_t offset = (uintptr_t)start - (uintptr_t)base;
    return offset <= capacity && bytes <= capacity - offset;
}

/* The first byte is the count of slots sent, and the rest their parcels. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    static uint64_t window[100];
    static struct wf_targets targets;
    static _Atomic uint64_t backlog;
    struct wf_error err;
    if (bytes < 1)
        return 0;
    wf_targets_add(&targets, (struct wf_open_window){ 1, (char *)window, sizeof window }, &err);
    struct wf_relay_layout layout = wf_relay_lay_out(2, SLOTS);
    struct wf_relay *relay = calloc(1, sizeof *relay + SLOTS * sizeof *relay->origins);
    char *segment = calloc(1, layout.bytes), *ring = segment + layout.incoming_at;
    assert(relay && segment);
    relay->request =
        (struct wf_relay_request){ 2, 1, layout, NULL, segment, segment, &targets, NULL, &backlog };
    relay->peers[0].remote = true;
    ((struct wf_relay_counts *)(segment + wf_relay_counts_at(&layout, 0)))->sent = data[0];
    memcpy(ring, data + 1, wf_min(bytes - 1, wf_relay_payloads_at(&layout)));
    wf_relay_deliver(relay);

    struct weft_inbox inbox = wf_relay_inbox(&layout, segment);
    for (const struct weft_delivery *it; (it = weft_inbox_peek(&inbox, inbox.next)); inbox.next++) {
        assert(!it->bytes || lies_in(window, sizeof window, it->to, it->bytes));
        assert(!it->signal || lies_in(window, sizeof window, it->signal, sizeof *it->signal));
        assert(lies_in(ring, layout.ring_bytes, it->from, it->bytes));
    }
    assert(inbox.next <= data[0] && (inbox.next > 0 || !data[0] || wf_relay_fault(relay)));
    free(segment);
    free(relay);
    return 0;
}
