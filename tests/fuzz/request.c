/* fuzz/request.c: no request of a remote PE reaches memory outside the symmetric regions. */
#include "shmem/request.h"

#include "fuzz.h"
#include "shmem/doors.h"

#define MOST_BYTES 1024 /* the conduits refuse what is larger than a chunk */

/* Each region is an allocation of its own, so the sanitizer sees where it ends. */
static void become_pe(void)
{
    wf_pe.count = 2;
    wf_pe.mapped = 1;
    wf_pe.slots[1] = -1;
    size_t board_bytes = sizeof(struct wf_board) + 2 * sizeof(struct wf_pe_board);
    wf_pe.board = memset(aligned_alloc(WF_LINE_BYTES, board_bytes), 0, board_bytes);
    for (int i = WF_HEAP_REGION; i <= WF_STATIC_REGION; i++) {
        char *memory = calloc(1, 4096);
        wf_pe_set_region(i, (struct wf_region){ memory, 4096, { memory, 4096 } });
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    struct wf_request request = { 0 };
    if (wf_pe.count == 0)
        become_pe();
    memcpy(&request, data, wf_min(bytes, sizeof request));
    request.bytes %= MOST_BYTES + 1;
    char *payload = calloc(1, wf_max(wf_request_payload_bytes(&request), 1));
    char *reply = malloc(wf_max(wf_request_reply_bytes(&request), 1));
    wf_request_serve(1, &request, payload, reply);
    wf_doors_forget();
    free(payload);
    free(reply);
    return 0;
}
