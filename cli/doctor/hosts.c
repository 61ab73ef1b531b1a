/* doctor/hosts.c: expanding host lists and host files. */
#include "doctor/hosts.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"

#define FILE_BYTES WF_MIB
#define MAX_EXPANSIONS (64 * WF_MAX_HOSTS) /* A file may name a host for each of its slots. */
#define CONTEXT 40
#define DIGITS "0123456789"

struct parser {
    struct wf_hosts *hosts;
    const char *text, *end, *file;
    const char *item, *item_end;
    bool excluding;
    char name[WF_NAME_BYTES];
    struct wf_error *err;
};

static bool is_one_of(char c, const char *set)
{
    return c && strchr(set, c);
}

static enum wf_cause refuse(const struct parser *parser, const char *spot, const char *why)
{
    const char *line = parser->text;
    int number = 1;
    for (const char *at = parser->text; at < spot; at++) {
        number += *at == '\n' || (*at == '\r' && (at + 1 == parser->end || at[1] != '\n'));
        line = is_one_of(*at, "\r\n") ? at + 1 : line;
    }
    const char *first = spot - line > CONTEXT ? spot - CONTEXT : line;
    char excerpt[2 * CONTEXT + 1] = "", place[160] = "--hosts";
    for (int i = 0; i < 2 * CONTEXT && first + i < parser->end && !is_one_of(first[i], "\r\n"); i++)
        excerpt[i] = isprint((unsigned char)first[i]) ? first[i] : first[i] == '\t' ? ' ' : '?';
    if (parser->file) {
        wf_text_escape(place, sizeof place - 20, parser->file);
        wf_text_append(place, sizeof place, ", line %d", number);
    }
    return wf_fail(parser->err, WF_ARGUMENT, WF_THIS_RANK, NULL, "%s, column %d: %s\n  %s\n  %*s^",
                   place, (int)(spot - line) + 1, why, excerpt, (int)(spot - first), "");
}

const char *wf_hosts_bare(const char *name)
{
    return strchr(name, '@') ? strchr(name, '@') + 1 : name;
}

static enum wf_cause add_name(struct parser *parser)
{
    struct wf_hosts *hosts = parser->hosts;
    const char *name = parser->name, *host = wf_hosts_bare(name);
    if (is_one_of(*name, "-@") || is_one_of(*host, "-.") || strchr(host, '@') ||
        !host[strspn(host, DIGITS)] || (strchr(name, ':') && strchr(name, ':') < host) ||
        (strchr(host, ':') && strchr(host, ':') == strrchr(host, ':')))
        return refuse(parser, parser->item, "this is not a host name, nor USER@HOST");
    size_t slot = 0;
    for (const char *at = name; *at; at++)
        slot = (slot * 131 + (unsigned char)*at) % WF_LENGTH(hosts->slots);
    while (hosts->slots[slot] && strcmp(hosts->entries[hosts->slots[slot] - 1].name, name) != 0)
        slot = (slot + 1237) % WF_LENGTH(hosts->slots);
    if (++hosts->expansions > MAX_EXPANSIONS ||
        (!hosts->slots[slot] && hosts->count == WF_MAX_HOSTS))
        return refuse(parser, parser->item, "this goes past the limit of 4096 hosts");
    if (!hosts->slots[slot]) {
        memcpy(hosts->entries[hosts->count].name, name, strlen(name) + 1);
        hosts->slots[slot] = (uint16_t)++hosts->count;
    }
    hosts->entries[hosts->slots[slot] - 1].excluded |= parser->excluding;
    return WF_OK;
}

static enum wf_cause take_number(struct parser *parser, const char **at, long *value, int *width)
{
    const char *start = *at;
    for (*value = 0; *at < parser->item_end && isdigit((unsigned char)**at); ++*at) {
        if (*at - start == WF_MAX_HOST_DIGITS)
            return refuse(parser, start, "this number has more than 9 digits");
        *value = *value * 10 + (**at - '0');
    }
    *width = (int)(*at - start);
    return *width > 0 ? WF_OK : refuse(parser, start, "a number is missing here");
}

static enum wf_cause expand(struct parser *parser, const char *at, size_t length);

/* `at` is just inside a bracket. */
static enum wf_cause expand_ranges(struct parser *parser, const char *at, size_t length)
{
    const char *close = memchr(at, ']', (size_t)(parser->item_end - at));
    if (!close)
        return refuse(parser, at - 1, "this bracket is not closed");
    for (; at <= close; at++) {
        const char *range = at;
        long first, last;
        int width = 0, last_width = 0;
        WF_TRY(take_number(parser, &at, &first, &width));
        last = first;
        if (*at == '-') {
            const char *digits = ++at;
            WF_TRY(take_number(parser, &at, &last, &last_width));
            if (*digits == '0' && last_width != width && last >= first)
                return refuse(parser, range, "the ends of this range are padded differently");
        }
        if (last < first)
            return refuse(parser, range, "this range runs backwards");
        if (at < close && *at != ',')
            return refuse(parser, at, "a comma or a closing bracket is missing here");
        for (long value = first; value <= last; value++) {
            int added =
                snprintf(parser->name + length, WF_NAME_BYTES - length, "%0*ld", width, value);
            WF_TRY(expand(parser, close + 1, length + (size_t)added));
        }
    }
    return WF_OK;
}

/* Adds every name that starts with `length` bytes of parser->name and goes on as the pattern. */
static enum wf_cause expand(struct parser *parser, const char *at, size_t length)
{
    for (; length < WF_NAME_BYTES && at < parser->item_end; at++) {
        if (*at == '[')
            return expand_ranges(parser, at + 1, length);
        if (!isalnum((unsigned char)*at) && !is_one_of(*at, "._-:@"))
            return refuse(parser, at,
                          *at ? "a host name cannot hold this character"
                              : "a host name cannot hold a zero byte; save the file as UTF-8");
        parser->name[length++] = *at;
    }
    if (length >= WF_NAME_BYTES)
        return refuse(parser, parser->item, "this name has more than 255 characters");
    parser->name[length] = '\0';
    return add_name(parser);
}

/* Leaves out what host files for MPI add: a column such as slots=8, or :8 after the name. */
static bool trim_slots(struct parser *parser, bool first_of_line)
{
    size_t bytes = (size_t)(parser->item_end - parser->item);
    if (!first_of_line && memchr(parser->item, '=', bytes))
        return false;
    const char *colon = memchr(parser->item, ':', bytes), *at = parser->item_end;
    while (at > parser->item && isdigit((unsigned char)at[-1]))
        at--;
    if (colon && colon + 1 == at && at < parser->item_end)
        parser->item_end = colon;
    return true;
}

static enum wf_cause take_item(struct parser *parser, bool first_of_line)
{
    parser->excluding = *parser->item == '-';
    parser->item += parser->excluding;
    if (parser->item_end - parser->item > 4 && memcmp(parser->item, "ssh:", 4) == 0)
        parser->item += 4;
    if (parser->file && !trim_slots(parser, first_of_line))
        return WF_OK;
    return expand(parser, parser->item, 0);
}

enum wf_cause wf_hosts_parse(struct wf_hosts *hosts, const char *text, size_t bytes,
                             const char *file, struct wf_error *err)
{
    size_t mark = file && bytes >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    struct parser parser = { hosts, text + mark, text + bytes, file, .err = err };
    bool first_of_line = true, comment = false;
    for (const char *at = parser.text; at < parser.end;) {
        if (is_one_of(*at, "\r\n"))
            first_of_line = true, comment = false;
        comment |= file && *at == '#';
        if (comment || is_one_of(*at, ", \t\r\n")) {
            at++;
            continue;
        }
        parser.item = at;
        for (bool inside = false; at < parser.end; at++) {
            if (is_one_of(*at, inside ? "\r\n" : ", \t\r\n") || (file && *at == '#'))
                break;
            inside = *at == '[' || (inside && *at != ']');
        }
        parser.item_end = at;
        WF_TRY(take_item(&parser, first_of_line));
        first_of_line = false;
    }
    return WF_OK;
}

static enum wf_cause add_file(struct wf_hosts *hosts, const char *path, struct wf_error *err)
{
    static char text[FILE_BYTES + 1];
    char shown[160];
    wf_text_escape(shown, sizeof shown, path);
    FILE *file = fopen(path, "re");
    size_t bytes = file ? fread(text, 1, sizeof text, file) : 0;
    bool failed = !file || ferror(file);
    if (failed)
        wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL, "cannot read the host file %s: %m", shown);
    if (file)
        fclose(file);
    if (failed)
        return WF_ARGUMENT;
    if (bytes > FILE_BYTES)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL, "the host file %s is over 1 MiB",
                       shown);
    return wf_hosts_parse(hosts, text, bytes, path, err);
}

enum wf_cause wf_hosts_add(struct wf_hosts *hosts, const char *value, struct wf_error *err)
{
    struct stat status;
    if (*value == '^')
        return add_file(hosts, value + 1, err);
    if (strchr(value, '/') || (stat(value, &status) == 0 && S_ISREG(status.st_mode)))
        return add_file(hosts, value, err);
    return wf_hosts_parse(hosts, value, strlen(value), NULL, err);
}

enum wf_cause wf_hosts_finish(struct wf_hosts *hosts, struct wf_error *err)
{
    size_t kept = 0;
    for (size_t i = 0; i < hosts->count; i++)
        if (!hosts->entries[i].excluded)
            memmove(&hosts->entries[kept++], &hosts->entries[i], sizeof *hosts->entries);
    hosts->count = kept;
    return kept ? WF_OK : wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL, "--hosts names no host");
}
