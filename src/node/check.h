/* node/check.h: the outcome of one check of a machine's health. */
#pragma once
#include "base/portable.h"
#include "base/text.h"

/* From the least to the most pressing. */
enum wf_verdict {
    WF_SKIP, /* does not apply */
    WF_PASS,
    WF_UNSEEN, /* could not look */
    WF_WARN,
    WF_FAIL,
    WF_VERDICTS
};

extern const char *const wf_verdict_names[WF_VERDICTS];

/* Its texts are printable ASCII. What differs between hosts in the same condition (addresses,
 * times, lines of a log) stands in parentheses in `detail`, so that such hosts can be folded. */
struct wf_check {
    char id[32];
    enum wf_verdict verdict;
    char detail[640];
    char fix[384]; /* "" if there is nothing to do */
};

/* Sets the verdict, and the detail from a format, which takes %m. `fix` may be NULL. */
void wf_check_set(struct wf_check *check, enum wf_verdict verdict, const char *fix,
                  const char *format, ...) __attribute__((format(printf, 4, 5)));
