/* fuzz/id.c: any 128 bytes are refused as a unique id, or give one that is safe to print. */
#include "control/root.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    unsigned char unaligned[1 + WF_ID_BYTES] = { 0 };
    struct wf_error err;
    struct wf_id id;
    memcpy(unaligned + 1, data, wf_min(bytes, WF_ID_BYTES));
    enum wf_cause cause = wf_id_read(unaligned + 1, &id, &err);
    assert(cause == (memcmp(unaligned + 1, "WEFT", 4) == 0 ? WF_OK : WF_ARGUMENT));
    assert(cause != WF_OK || memchr(id.host, '\0', sizeof id.host));
    return 0;
}
