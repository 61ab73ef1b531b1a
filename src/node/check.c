/* node/check.c: filling checks with text that is safe to print. */
#include "node/check.h"

#include <stdarg.h>
#include <stdio.h>

const char *const wf_verdict_names[WF_VERDICTS] = { "skip", "pass", "unseen", "warn", "fail" };

void wf_check_set(struct wf_check *check, enum wf_verdict verdict, const char *fix,
                  const char *format, ...)
{
    char detail[sizeof check->detail];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    check->verdict = verdict;
    wf_text_escape(check->detail, sizeof check->detail, detail);
    wf_text_escape(check->fix, sizeof check->fix, fix ? fix : "");
}
