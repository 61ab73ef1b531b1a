/* base/text.h: writing text into buffers of a fixed size. */
#pragma once
#include <stddef.h>

/* Copies as much as fits, with \xNN for each byte that is not printable ASCII. */
void wf_text_escape(char *text, size_t room, const char *bytes);

/* Adds to a text what fits. */
void wf_text_append(char *text, size_t room, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Writes two hexadecimal digits for each byte, and a NUL. */
void wf_text_hex(char *text, const void *data, size_t bytes);
