/* verbs/rails.c: prints the rails that a rank would use, near the GPU at the given PCI address. */
#include <stdio.h>

#include "node/rdma_rails.h"

int main(int count, char **arguments)
{
    static struct wf_settings settings;
    struct wf_rails rails;
    struct wf_error err;
    if (wf_settings_read(&settings, &err) != WF_OK ||
        wf_rails_find(&rails, &settings, count > 1 ? arguments[1] : "", &err) != WF_OK) {
        fprintf(stderr, "%s; %s\n", err.what, err.advice);
        return 1;
    }
    for (int i = 0; i < rails.count; i++)
        if (rails.near >> i & 1)
            printf("%s:%d %d %d %s\n", rails.rails[i].device, rails.rails[i].port, i,
                   rails.rails[i].gid_index, wf_gid_text(&rails.rails[i].gid).text);
    return 0;
}
