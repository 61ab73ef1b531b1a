/* fuzz/bans.c: any NCCL_ALGO or NCCL_PROTO is refused by name, or bans only what exists. */
#include "plan/bans.h"

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    char *text = fuzz_text(data, bytes);
    for (int algorithms = 0; algorithms < 2; algorithms++) {
        struct wf_bans bans;
        struct wf_error err;
        if (wf_bans_parse(&bans, algorithms ? text : "", algorithms ? "" : text, &err) != WF_OK) {
            assert(strstr(err.what, algorithms ? "NCCL_ALGO" : "NCCL_PROTO"));
            continue;
        }
        for (int kind = 0; kind < WF_TUNED_KINDS; kind++) {
            assert(bans.algorithms[kind] >> (algorithms ? WF_NCCL_ALGORITHMS : 0) == 0);
            assert(bans.protocols[kind] >> (algorithms ? 0 : WF_NCCL_PROTOCOLS) == 0);
        }
    }
    free(text);
    return 0;
}
