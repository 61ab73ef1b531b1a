/* diag/survey.c: the replies and gaps that a survey has gathered. */
#include "diag/survey.h"

#include "diag/report_json.h"

enum wf_cause wf_survey_add(struct wf_survey *survey, struct wf_json_document *document, int pid,
                            struct wf_error *err)
{
    struct wf_reply reply = { .pid = pid };
    enum wf_cause cause = WF_ARRAY_RESERVE(survey->replies, 1)
                              ? wf_reports_decode(document, &reply.reports, &reply.time_ms, err)
                              : wf_fail_memory(err, "a survey");
    wf_json_document_destroy(document);
    if (cause == WF_OK)
        survey->replies.items[survey->replies.count++] = reply;
    return cause;
}

enum wf_cause wf_survey_add_gap(struct wf_survey *survey, const struct wf_gap *gap,
                                struct wf_error *err)
{
    if (!WF_ARRAY_RESERVE(survey->gaps, 1))
        return wf_fail_memory(err, "a survey");
    survey->gaps.items[survey->gaps.count++] = *gap;
    return WF_OK;
}

void wf_survey_destroy(struct wf_survey *survey)
{
    for (size_t i = 0; i < survey->replies.count; i++)
        wf_reports_destroy(&survey->replies.items[i].reports);
    free(survey->replies.items);
    free(survey->gaps.items);
    *survey = (struct wf_survey){ 0 };
}
