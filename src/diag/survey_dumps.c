/* diag/survey_dumps.c: reading a folder of dumps. */
#include <dirent.h>
#include <limits.h>
#include <string.h>

#include "diag/dump.h"
#include "diag/folder.h"
#include "diag/survey.h"

static int is_dump(const struct dirent *entry)
{
    size_t length = strlen(entry->d_name), suffix = strlen(WF_DUMP_SUFFIX);
    return length > suffix && strcmp(entry->d_name + length - suffix, WF_DUMP_SUFFIX) == 0 &&
           strncmp(entry->d_name, WF_TRACE_PREFIX, strlen(WF_TRACE_PREFIX)) != 0;
}

static enum wf_cause read_dump(struct wf_survey *survey, const char *directory, const char *name,
                               struct wf_error *err)
{
    char path[PATH_MAX + NAME_MAX + 2];
    struct wf_json_document document;
    struct wf_error why;
    snprintf(path, sizeof path, "%s/%s", directory, name);
    if (wf_json_read_file(&document, path, &why) == WF_OK &&
        wf_survey_add(survey, &document, 0, &why) == WF_OK)
        return WF_OK;
    struct wf_gap gap = { 0 };
    snprintf(gap.file, sizeof gap.file, "%s", name);
    wf_error_text(&why, gap.why);
    return wf_survey_add_gap(survey, &gap, err);
}

enum wf_cause wf_survey_dumps(struct wf_survey *survey, const char *directory, struct wf_error *err)
{
    struct dirent **entries;
    int count = scandir(directory, &entries, is_dump, alphasort);
    if (count < 0)
        return wf_fail_errno(err, "cannot read the folder \"%.300s\"", directory);
    enum wf_cause cause = WF_OK;
    for (int i = 0; i < count; i++) {
        if (cause == WF_OK)
            cause = read_dump(survey, directory, entries[i]->d_name, err);
        free(entries[i]);
    }
    free(entries);
    return cause;
}
