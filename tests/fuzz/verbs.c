/* fuzz/verbs.c: no notes and marks from a peer reach outside the segment. The same bytes are tried
 * as a list of adapters. */
#include "fuzz.h"
#include "net/verbs_notes.h"
#include "node/rdma_rails.h"

#define FIRST_OFFSET 64
#define SEGMENT_BYTES 1024

/* A byte below WF_VERBS_LANES is a mark on that lane. UINT8_MAX is the end of a flush. Any other
 * gives the size of a note. */
static void read_notes(const uint8_t *data, size_t bytes)
{
    static const char zeros[FIRST_OFFSET];
    struct wf_net net = { .request = { .segment = calloc(1, SEGMENT_BYTES),
                                       .first_offset = FIRST_OFFSET,
                                       .segment_bytes = SEGMENT_BYTES } };
    struct wf_note_dam dam = { .in_use = true };
    struct wf_note_reader reader = { .dam = &dam };
    struct wf_error err;
    enum wf_cause cause = WF_OK;
    for (size_t at = 0, size; at < bytes && cause == WF_OK; at += 1 + size) {
        if (data[at] == UINT8_MAX) {
            wf_note_finish_flush(&dam, &net);
            wf_note_begin_flush(&dam);
            size = 0;
            continue;
        }
        size = data[at] < WF_VERBS_LANES ? 0 : wf_min(data[at] - WF_VERBS_LANES, bytes - at - 1);
        cause = data[at] < WF_VERBS_LANES
                    ? wf_note_count_mark(&reader, &net, data[at], &err)
                    : wf_note_read(&reader, &net, (const char *)data + at + 1, size, &err);
    }
    assert(memcmp(net.request.segment, zeros, sizeof zeros) == 0);
    free(reader.held.items);
    free(dam.held.items);
    free(net.request.segment);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    read_notes(data, bytes);
    char *list = fuzz_text(data, bytes);
    if (list[0] == '^' && list[1] != '^' && list[1 + (list[1] == '=')])
        assert(wf_rail_is_admitted(list, "mlx5_0", 1) !=
               wf_rail_is_admitted(list + 1, "mlx5_0", 1));
    free(list);
    return 0;
}
