/* node/finding.c: the quick checks. */
#include "node/finding.h"

#include <stdio.h>

#include "base/log.h"
#include "node/check.h"
#include "node/manager.h"

static bool find_lost_gpu(const struct wf_survey *survey, const char *host, char *line)
{
    /* A container sees the GPUs of other jobs too, and cannot tell its own. */
    bool sees_host = survey->daemons[WF_MANAGER] != WF_HIDDEN && !survey->container;
    for (int i = 0; sees_host && i < survey->gpu_count; i++) {
        if (survey->gpus[i].gone) {
            wf_text_append(
                line, WF_FINDING_BYTES,
                "GPU %s has fallen off the bus on %s; drain and power-cycle that machine",
                survey->gpus[i].name, host);
            return true;
        }
    }
    return false;
}

static bool find_dead_manager(const struct wf_survey *survey, const char *host, char *line)
{
    enum wf_presence manager = survey->daemons[WF_MANAGER];
    if (!survey->driver[0] || !wf_survey_needs_manager(survey) ||
        (manager != WF_ABSENT && manager != WF_STOPPED))
        return false;
    struct wf_manager_log log;
    struct wf_manager_remedy remedy;
    wf_manager_log_read(&log, survey);
    wf_manager_remedy(&remedy, survey, &log, "");
    wf_text_append(line, WF_FINDING_BYTES, WF_MANAGER_UNIT " has failed on %s%s%s; %s", host,
                   remedy.obstacle[0] ? ": " : "", remedy.obstacle, remedy.fix);
    if (!remedy.obstacle[0])
        wf_text_append(line, WF_FINDING_BYTES, " or `weft doctor --fix` there");
    return true;
}

bool wf_node_finding(const char *root, char *text, size_t bytes)
{
    struct wf_survey survey;
    char host[WF_HOST_BYTES], line[WF_FINDING_BYTES] = "";
    wf_host_name(host);
    wf_survey_take(&survey, root ? root : "");
    bool found = find_lost_gpu(&survey, host, line) || find_dead_manager(&survey, host, line);
    if (bytes > 0)
        wf_text_escape(text, bytes, line);
    return found;
}
