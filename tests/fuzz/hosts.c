/* fuzz/hosts.c: any host list or file gives harmless names, which compress without loss. */
#include "doctor/hosts.h"

#include <ctype.h>

#include "fuzz.h"

static struct wf_hosts hosts, again;

static void check_names(void)
{
    static const char *names[WF_MAX_HOSTS];
    static char list[64 * 1024];
    struct wf_error err;
    for (size_t i = 0; i < hosts.count; i++) {
        names[i] = hosts.entries[i].name;
        assert(names[i][0] != '-' && *wf_hosts_bare(names[i]) != '-' && *wf_hosts_bare(names[i]));
        for (const char *at = names[i]; *at; at++)
            assert(isalnum((unsigned char)*at) || strchr("._-:@", *at));
    }
    wf_hosts_compress(list, sizeof list, names, hosts.count);
    if (strlen(list) == sizeof list - 1 || strstr(list, "ssh:"))
        return;
    memset(&again, 0, sizeof again);
    assert(wf_hosts_parse(&again, list, strlen(list), NULL, &err) == WF_OK);
    assert(again.count == hosts.count);
    for (size_t i = 0; i < hosts.count; i++)
        assert(strcmp(again.entries[i].name, names[i]) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    for (int file = 0; file < 2; file++) {
        struct wf_error err;
        memset(&hosts, 0, sizeof hosts);
        if (wf_hosts_parse(&hosts, (const char *)data, bytes, file ? "file" : NULL, &err) !=
            WF_OK) {
            assert(err.what[strlen(err.what) - 1] == '^');
            for (const char *at = err.what; *at; at++)
                assert(isprint((unsigned char)*at) || *at == '\n');
        } else if (wf_hosts_finish(&hosts, &err) == WF_OK) {
            check_names();
        }
    }
    return 0;
}
