/* diag/report_json.h: reports as JSON, which is what dumps hold and what the status socket sends.
 *
 * docs/status.md describes the format. Readers ignore members that they do not know, so the version
 * changes only when a member goes or changes its meaning. */
#pragma once
#include "base/json_read.h"
#include "diag/report.h"

#define WF_REPORTS_FORMAT "weft-reports"
#define WF_REPORTS_VERSION 1

/* Milliseconds since 1970. */
int64_t wf_reports_time_ms(void);

/* Encodes one process's reports, which were collected at `time_ms`. False if out of memory. The
 * caller frees *text either way. */
bool wf_reports_encode(const struct wf_reports *reports, int64_t time_ms, char **text,
                       size_t *bytes);

void wf_report_write(struct wf_json *json, const char *key, const struct wf_report *report);

/* Every rank in the result is below its communicator's size, but a report's own and an error's may
 * be WF_UNKNOWN. Texts that are too long are cut. On failure there is nothing to free. */
enum wf_cause wf_reports_decode(const struct wf_json_document *document, struct wf_reports *out,
                                int64_t *time_ms, struct wf_error *err);

const char *wf_rank_state_name(unsigned state);
