/* node/check.c: filling checks with text that is safe to print. */
#include "node/check.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const char *const wf_verdict_names[WF_VERDICTS] = { "skip", "pass", "unseen", "warn", "fail" };

void wf_text_escape(char *text, size_t room, const char *bytes)
{
    size_t length = 0;
    for (; *bytes; bytes++) {
        unsigned char c = (unsigned char)*bytes;
        bool plain = c >= ' ' && c < 0x7f;
        if (length + (plain ? 1 : 4) >= room)
            break;
        if (plain)
            text[length++] = *bytes;
        else
            length += (size_t)snprintf(text + length, 5, "\\x%02x", c);
    }
    text[length] = '\0';
}

void wf_text_append(char *text, size_t room, const char *format, ...)
{
    size_t length = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + length, room - length, format, arguments);
    va_end(arguments);
}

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
