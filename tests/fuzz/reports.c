/* fuzz/reports.c: whatever the decoder accepts can be encoded again, analysed and printed.
 *
 * The input is the documents of several processes, with form feeds between them. */
#include "diag/ras.h"
#include "diag/report_json.h"
#include "diag/status_text.h"
#include "fuzz.h"

static bool add(struct wf_survey *survey, const char *text, size_t bytes)
{
    struct wf_json_document document;
    struct wf_error err;
    return wf_json_read(&document, text, bytes, &err) == WF_OK &&
           wf_survey_add(survey, &document, 0, &err) == WF_OK;
}

static void check_output(const struct wf_diagnosis *job, bool json)
{
    struct wf_json_document document;
    struct wf_error err;
    char *text;
    size_t bytes;
    FILE *file = open_memstream(&text, &bytes);
    wf_ras_print(file, &(struct wf_ras_request){ .json = json, .verbose = job->id & 1 }, job, 0);
    fclose(file);
    for (size_t i = 0; i < bytes; i++)
        assert((unsigned char)text[i] >= ' ' || text[i] == '\n');
    if (json) {
        enum wf_cause cause = wf_json_read(&document, text, bytes, &err);
        assert(cause == WF_OK);
        wf_json_document_destroy(&document);
    }
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    struct wf_survey first = { 0 }, second = { .live = true };
    struct wf_analysis analysis;
    struct wf_error err;
    for (size_t at = 0, length; at < bytes; at += length + 1) {
        const uint8_t *end = memchr(data + at, '\f', bytes - at);
        length = end ? (size_t)(end - data) - at : bytes - at;
        add(&first, (const char *)data + at, length);
    }
    for (size_t i = 0; i < first.replies.count; i++) {
        const struct wf_reply *reply = &first.replies.items[i];
        char *text;
        bool again = wf_reports_encode(&reply->reports, reply->time_ms, &text, &bytes) &&
                     add(&second, text, bytes);
        assert(again);
        free(text);
    }
    enum wf_cause cause = wf_analyse(&analysis, &second, &err);
    assert(cause == WF_OK);
    for (size_t i = 0; i < 2 * analysis.jobs.count; i++)
        check_output(&analysis.jobs.items[i / 2], i % 2);
    wf_analysis_destroy(&analysis);
    wf_survey_destroy(&first);
    wf_survey_destroy(&second);
    return 0;
}
