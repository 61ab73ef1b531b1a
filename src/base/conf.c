/* base/conf.c: parsing settings files. Nothing here depends on the program's locale. */
#include "base/conf.h"

#include <string.h>

#include "base/portable.h"

#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define NAME_CHARACTERS CAPITALS "abcdefghijklmnopqrstuvwxyz_0123456789"

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* Editors and web pages leave the last three: a byte order mark, a space that does not break, and
 * one of no width. */
static char *skip_blanks(char *text)
{
    static const char *const blanks[] = { " ", "\t", "\xef\xbb\xbf", "\xc2\xa0", "\xe2\x80\x8b" };
    for (size_t i = 0; i < WF_LENGTH(blanks);) {
        if (starts_with(text, blanks[i])) {
            text += strlen(blanks[i]);
            i = 0;
        } else {
            i++;
        }
    }
    return text;
}

/* Whether a second command of a shell may start here. Small letters are left to values such as
 * "host=a port=1". */
static bool is_assignment(const char *text)
{
    size_t length = strspn(text, CAPITALS "_0123456789");
    return length > 0 && text[length] == '=';
}

/* `text` follows the equals sign. */
static const char *take_bare(char *text, bool exported, const char **value)
{
    char *start = skip_blanks(text), *end = start;
    for (;;) {
        char *next = skip_blanks(text);
        if (!*next || (next > text && *next == '#'))
            break;
        if (next > start && next > text && is_assignment(next))
            return "it seems to set two variables; give each a line, or put the value in quotes";
        end = text = next + 1;
    }
    if (exported && end > start && end[-1] == ';')
        end--;
    if (end > start && end[-1] == '\\')
        return "it ends in a backslash; keep the value on one line, or put it in quotes";
    *end = '\0';
    *value = start;
    return NULL;
}

/* `text` is at the opening quote. */
static const char *take_quoted(char *text, const char **value)
{
    char quote = *text++, *start = text, *end = text;
    for (; *text != quote; *end++ = *text++) {
        if (!*text)
            return "its quote is not closed";
        if (quote == '"' && *text == '\\' && text[1] && strchr("\"\\$`", text[1]))
            text++;
    }
    text = skip_blanks(text + 1);
    text = skip_blanks(text + (*text == ';'));
    if (*text && *text != '#')
        return "text follows the closing quote; put the whole value in one pair of quotes";
    *end = '\0';
    *value = start;
    return NULL;
}

static bool is_curly_quote(const char *text)
{
    return starts_with(text, "\xe2\x80") && text[2] && strchr("\x98\x99\x9a\x9c\x9d\x9e", text[2]);
}

static const char *take_assignment(char *text, struct wf_conf_line *out)
{
    char *after = starts_with(text, "export") ? text + strlen("export") : text;
    bool exported = skip_blanks(after) > after;
    char *name = skip_blanks(exported ? after : text);
    char *name_end = name + strspn(name, NAME_CHARACTERS), *equals = skip_blanks(name_end);
    if (name_end == name || (*name >= '0' && *name <= '9') || *equals != '=')
        return "it is not NAME=value; start a comment with #";
    *name_end = '\0';
    out->name = name;
    char *value = skip_blanks(equals + 1);
    if (is_curly_quote(value))
        return "its quotes are curly; use straight ones";
    return *value == '"' || *value == '\'' ? take_quoted(value, &out->value)
                                           : take_bare(equals + 1, exported, &out->value);
}

bool wf_conf_next(struct wf_conf_reader *reader, struct wf_conf_line *out)
{
    while (reader->at < reader->end) {
        char *text = reader->at, *end = text;
        while (end < reader->end && *end != '\n' && *end != '\r')
            end++;
        reader->at = end + (end < reader->end);
        if (reader->at < reader->end && *end == '\r' && *reader->at == '\n')
            reader->at++;
        *end = '\0';
        *out = (struct wf_conf_line){ .number = ++reader->line };
        if (strlen(text) < (size_t)(end - text)) {
            out->problem = "it holds a NUL byte";
            return true;
        }
        text = skip_blanks(text);
        if (*text && *text != '#' && *text != ';') {
            out->problem = take_assignment(text, out);
            return true;
        }
    }
    return false;
}
