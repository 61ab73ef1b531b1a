/* base/text.c: escaping, appending and hexadecimal. */
#include "base/text.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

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

void wf_text_hex(char *text, const void *data, size_t bytes)
{
    text[0] = '\0';
    for (size_t i = 0; i < bytes; i++)
        snprintf(text + 2 * i, 3, "%02x", ((const unsigned char *)data)[i]);
}
