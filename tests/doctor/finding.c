/* finding.c: prints what the library's quick checks find under WEFT_SYSTEM_ROOT.
 * usage: node_finding [BYTES] */
#include <stdio.h>
#include <stdlib.h>

#include "base/settings.h"
#include "node/finding.h"

int main(int argc, char **argv)
{
    struct wf_settings settings;
    struct wf_error err;
    if (wf_settings_read(&settings, &err) != WF_OK)
        return 2;
    size_t bytes = argc > 1 ? strtoul(argv[1], NULL, 10) : WF_FINDING_BYTES;
    char *text = malloc(bytes);
    if (!text)
        return 2;
    bool found = wf_node_finding(settings.system_root, text, bytes);
    fputs(text, stdout);
    free(text);
    return found;
}
