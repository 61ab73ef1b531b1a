/* shmem/info.c: printing settings under the names that SHMEM programs know. */
#include "shmem/info.h"

#include <stdio.h>
#include <string.h>

#include "base/settings.h"

void wf_pe_print_settings(const char *prefix)
{
    for (size_t i = 0; i < wf_setting_count; i++) {
        const struct wf_setting *setting = &wf_setting_table[i];
        if (strncmp(setting->aliases, prefix, strlen(prefix)) != 0)
            continue;
        const char *value = wf_setting_find(setting).text;
        printf("%.*s (%s): %s\n", (int)strcspn(setting->aliases, " "), setting->aliases,
               value ? value : "unset", setting->help);
    }
}
