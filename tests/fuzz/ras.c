/* fuzz/ras.c: any bytes from a RAS client get whole lines back, within the limits. The same bytes
 * are tried as the port's address. */
#include "diag/ras.h"

#include "fuzz.h"
#include "node/address.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    struct wf_ras_request request = { 0 };
    int replies = 0;
    for (size_t i = 0; i < bytes && !request.complete && !request.refused; i++) {
        const char *reply = wf_ras_take(&request, (char)data[i]);
        replies += reply != NULL;
        assert(!reply || strcspn(reply, "\n") == strlen(reply) - 1);
        assert(request.timeout_s >= 0 && request.timeout_s <= WF_RAS_MAX_TIMEOUT_S);
        assert(replies <= WF_RAS_MAX_LINES + 1);
    }
    struct wf_host_port address;
    char *text = fuzz_text(data, bytes);
    if (wf_host_port_split(text, &address))
        assert(address.host[0] && strstr(text, address.host) && strstr(text, address.port));
    free(text);
    return 0;
}
