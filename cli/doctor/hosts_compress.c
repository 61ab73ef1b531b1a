/* doctor/hosts_compress.c: writing names as a list with ranges. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "doctor/hosts.h"

/* A name around its last number. */
struct parts {
    int head, width; /* the lengths before the number and of it */
    long value;
    const char *tail;
};

static struct parts split(const char *name)
{
    int end = (int)strlen(name), head;
    while (end > 0 && !isdigit((unsigned char)name[end - 1]))
        end--;
    for (head = end;
         head > 0 && end - head < WF_MAX_HOST_DIGITS && isdigit((unsigned char)name[head - 1]);)
        head--;
    return (struct parts){ head, end - head, strtol(name + head, NULL, 10), name + end };
}

static bool are_kin(const char *a, const char *b)
{
    struct parts x = split(a), y = split(b);
    return x.width && y.width && x.head == y.head && strncmp(a, b, (size_t)x.head) == 0 &&
           strcmp(x.tail, y.tail) == 0;
}

/* Whether `name` is what a range that starts with `first` gives after so many steps. */
static bool follows(struct parts first, size_t steps, const char *name)
{
    struct parts next = split(name);
    return next.value == first.value + (long)steps &&
           next.width == snprintf(NULL, 0, "%0*ld", first.width, next.value);
}

static void write_ranges(char *text, size_t room, const char *const *names, size_t count)
{
    for (size_t i = 0, steps; i < count; i += steps) {
        struct parts first = split(names[i]);
        for (steps = 1; i + steps < count && follows(first, steps, names[i + steps]);)
            steps++;
        wf_text_append(text, room, "%s%0*ld", i ? "," : "", first.width, first.value);
        if (steps > 1)
            wf_text_append(text, room, "-%0*ld", first.width, first.value + (long)steps - 1);
    }
}

void wf_hosts_compress(char *text, size_t room, const char *const *names, size_t count)
{
    text[0] = '\0';
    for (size_t i = 0, kin; i < count; i += kin) {
        for (kin = 1; i + kin < count && are_kin(names[i], names[i + kin]);)
            kin++;
        struct parts parts = split(names[i]);
        wf_text_append(text, room, "%s%.*s", i ? "," : "", kin > 1 ? parts.head : WF_NAME_BYTES,
                       names[i]);
        if (kin > 1) {
            wf_text_append(text, room, "[");
            write_ranges(text, room, names + i, kin);
            wf_text_append(text, room, "]%s", parts.tail);
        }
    }
    if (strlen(text) == room - 1)
        memcpy(text + room - 4, "...", 4);
}
