/* fuzz/settings.c: any text gives each setting a value within its bounds, or an error. */
#include "base/settings.h"

#include <stdio.h>
#include <unistd.h>

#include "fuzz.h"

static void try_setting(const struct wf_setting *setting, const char *text)
{
    struct wf_settings settings;
    struct wf_error err;
    void *field = (char *)&settings + setting->offset;
    /* Not setenv, which keeps every value that it was ever given. */
    char *entries[2] = { NULL }, **before = environ;
    int length = asprintf(&entries[0], "%s=%s", setting->name, text);
    assert(length > 0);
    environ = entries;
    bool given = wf_setting_find(setting).variable[0];
    enum wf_cause cause = wf_setting_read(setting, field, &err);
    environ = before;
    free(entries[0]);

    if (cause != WF_OK)
        assert(given && cause == WF_ARGUMENT && strstr(err.what, setting->name));
    else if (given && setting->type == WF_SETTING_TEXT)
        assert(strcmp(field, text) == 0 && strlen(text) <= (size_t)setting->high);
    else if (given && setting->type != WF_SETTING_CHOICE)
        assert(*(int64_t *)field >= setting->low && *(int64_t *)field <= setting->high);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    char *text = fuzz_text(data, bytes);
    for (size_t i = 0; i < wf_setting_count; i++)
        try_setting(&wf_setting_table[i], text);
    free(text);
    return 0;
}
