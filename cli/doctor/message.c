/* doctor/message.c: framing messages. */
#include "doctor/message.h"

#include <string.h>
#include <unistd.h>

#define START '\x1e'
#define END '\x1f'
#define READ_BYTES (16 * WF_KIB)
#define MOST_BYTES WF_MIB

void wf_message_begin(struct wf_json *json, FILE *file)
{
    *json = (struct wf_json){ .file = file };
    fputc(START, file);
    wf_json_object(json, NULL);
}

bool wf_message_end(struct wf_json *json)
{
    wf_json_end(json);
    fputc(END, json->file);
    return fflush(json->file) == 0 && !ferror(json->file);
}

bool wf_inbox_fill(struct wf_inbox *inbox, int fd)
{
    if (inbox->bytes.count > MOST_BYTES || !WF_ARRAY_RESERVE(inbox->bytes, READ_BYTES))
        return false;
    ssize_t got = read(fd, inbox->bytes.items + inbox->bytes.count, READ_BYTES);
    inbox->bytes.count += got > 0 ? (size_t)got : 0;
    return got > 0 || (got < 0 && (errno == EINTR || errno == EAGAIN));
}

bool wf_inbox_take(struct wf_inbox *inbox, struct wf_json_document *out)
{
    char *bytes = inbox->bytes.items;
    for (char *end; inbox->bytes.count > 0 && (end = memchr(bytes, END, inbox->bytes.count));) {
        const char *start = memrchr(bytes, START, (size_t)(end - bytes));
        struct wf_error ignored;
        bool whole =
            start && wf_json_read(out, start + 1, (size_t)(end - start - 1), &ignored) == WF_OK;
        inbox->bytes.count -= (size_t)(end + 1 - bytes);
        memmove(bytes, end + 1, inbox->bytes.count);
        if (whole)
            return true;
    }
    return false;
}

int wf_message_number(const struct wf_json_value *object, const char *key, int most)
{
    const struct wf_json_value *member = wf_json_typed(object, key, WF_JSON_INTEGER);
    return member && member->integer >= 0 && member->integer <= most ? (int)member->integer : 0;
}
