/* base/json_read.c: reading JSON. Strings are decoded in place, in a copy that ends in a NUL. */
#include "base/json_read.h"

#include <fcntl.h>
#include <locale.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct reader {
    struct wf_json_document *document;
    char *at;
    const char *line_start;
    size_t line;
    struct wf_error *err;
};

static enum wf_cause refuse(struct reader *reader, const char *why)
{
    wf_fail(reader->err, WF_ARGUMENT, WF_THIS_RANK, NULL, "bad JSON at line %zu, column %td: %s",
            reader->line, reader->at - reader->line_start + 1, why);
    return WF_ARGUMENT;
}

static void skip_spaces(struct reader *reader)
{
    for (char c; (c = *reader->at) == ' ' || c == '\n' || c == '\t' || c == '\r'; reader->at++)
        if (c == '\n') {
            reader->line++;
            reader->line_start = reader->at + 1;
        }
}

static bool take(struct reader *reader, const char *word)
{
    size_t length = strlen(word);
    if (strncmp(reader->at, word, length) != 0)
        return false;
    reader->at += length;
    return true;
}

static bool take_digits(struct reader *reader)
{
    const char *start = reader->at;
    while (*reader->at >= '0' && *reader->at <= '9')
        reader->at++;
    return reader->at > start;
}

/* The code unit of a \uXXXX, or 0. */
static uint32_t take_unit(struct reader *reader)
{
    char digits[5] = "";
    if (!take(reader, "\\u"))
        return 0;
    memcpy(digits, reader->at, strnlen(reader->at, 4));
    if (strspn(digits, "0123456789abcdefABCDEF") < 4)
        return 0;
    reader->at += 4;
    return (uint32_t)strtoul(digits, NULL, 16);
}

static char *put_character(char *to, uint32_t code)
{
    static const unsigned char lead[] = { 0, 0xc0, 0xe0, 0xf0 };
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *to++ = (char)(lead[more] | code >> 6 * more);
    while (more-- > 0)
        *to++ = (char)(0x80 | (code >> 6 * more & 0x3f));
    return to;
}

/* The character that an escape stands for, or 0. */
static uint32_t take_escape(struct reader *reader)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = memchr(letters, reader->at[1], sizeof letters - 1);
    if (letter) {
        reader->at += 2;
        return (uint32_t)meanings[letter - letters];
    }
    uint32_t high = take_unit(reader);
    if (high < 0xd800 || high > 0xdfff)
        return high;
    uint32_t low = take_unit(reader);
    if (high > 0xdbff || low < 0xdc00 || low > 0xdfff)
        return 0;
    return 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00);
}

static enum wf_cause read_string(struct reader *reader, const char **text)
{
    if (!take(reader, "\""))
        return refuse(reader, "expected a string");
    char *to = reader->at;
    *text = to;
    for (unsigned char c; (c = (unsigned char)*reader->at) != '"';) {
        if (c < ' ')
            return refuse(reader, "a string is not closed, or holds a control character");
        if (c == '\\') {
            uint32_t code = take_escape(reader);
            if (!code)
                return refuse(reader, "this escape is not allowed");
            to = put_character(to, code);
            continue;
        }
        int bytes = c < 0x80 ? 1 : wf_utf8_bytes((const unsigned char *)reader->at);
        if (!bytes)
            return refuse(reader, "a string is not UTF-8");
        while (bytes-- > 0)
            *to++ = *reader->at++;
    }
    reader->at++;
    *to = '\0';
    return WF_OK;
}

static enum wf_cause read_number(struct reader *reader, struct wf_json_value *value)
{
    const char *start = reader->at;
    take(reader, "-");
    if (!take(reader, "0") && !take_digits(reader))
        return refuse(reader, "expected a value");
    const char *whole_end = reader->at;
    if (take(reader, ".") && !take_digits(reader))
        return refuse(reader, "expected a fraction");
    if (take(reader, "e") || take(reader, "E")) {
        reader->at += *reader->at == '+' || *reader->at == '-';
        if (!take_digits(reader))
            return refuse(reader, "expected an exponent");
    }
    errno = 0;
    value->type = WF_JSON_INTEGER;
    value->integer = strtoll(start, NULL, 10);
    if (reader->at == whole_end && errno == 0)
        return WF_OK;
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0); /* The program's may use a comma. */
    if (!plain)
        return wf_fail_memory(reader->err, "a locale");
    value->type = WF_JSON_NUMBER;
    value->number = strtod_l(start, NULL, plain);
    freelocale(plain);
    return isfinite(value->number) ? WF_OK : refuse(reader, "a number is too large");
}

static enum wf_cause read_value(struct reader *reader, const char *key, int depth);

static enum wf_cause read_members(struct reader *reader, struct wf_json_value *value, int depth)
{
    bool object = *reader->at == '{';
    const char *closer = object ? "}" : "]";
    if (depth == WF_JSON_DEPTH)
        return refuse(reader, "values are nested too deeply");
    value->type = object ? WF_JSON_OBJECT : WF_JSON_ARRAY;
    reader->at++;
    skip_spaces(reader);
    for (value->count = 0; !take(reader, closer); value->count++) {
        const char *key = NULL;
        if (value->count > 0 && !take(reader, ","))
            return refuse(reader, object ? "expected , or }" : "expected , or ]");
        if (object) {
            skip_spaces(reader);
            WF_TRY(read_string(reader, &key));
            skip_spaces(reader);
            if (!take(reader, ":"))
                return refuse(reader, "expected :");
        }
        WF_TRY(read_value(reader, key, depth + 1));
    }
    return WF_OK;
}

/* Takes the spaces around it too. */
static enum wf_cause read_value(struct reader *reader, const char *key, int depth)
{
    struct wf_json_document *document = reader->document;
    struct wf_json_value value = { .type = WF_JSON_NULL, .key = key };
    size_t place = document->values.count;
    skip_spaces(reader);
    if (place == WF_JSON_MAX_VALUES)
        return refuse(reader, "there are too many values");
    if (!WF_ARRAY_RESERVE(document->values, 1))
        return wf_fail_memory(reader->err, "JSON values");
    document->values.count++;
    if (*reader->at == '{' || *reader->at == '[') {
        WF_TRY(read_members(reader, &value, depth));
    } else if (*reader->at == '"') {
        value.type = WF_JSON_STRING;
        WF_TRY(read_string(reader, &value.text));
    } else if ((value.truth = take(reader, "true")) || take(reader, "false")) {
        value.type = WF_JSON_BOOL;
    } else if (!take(reader, "null")) {
        WF_TRY(read_number(reader, &value));
    }
    value.span = (uint32_t)(document->values.count - place);
    document->values.items[place] = value;
    skip_spaces(reader);
    return WF_OK;
}

static enum wf_cause make_room(struct wf_json_document *out, size_t bytes, struct wf_error *err)
{
    if (bytes > WF_JSON_MAX_BYTES) {
        wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL, "%zu bytes of JSON are more than %d MiB",
                bytes, (int)(WF_JSON_MAX_BYTES / WF_MIB));
        return WF_ARGUMENT;
    }
    *out = (struct wf_json_document){ .text = malloc(bytes + 1) };
    return out->text ? WF_OK : wf_fail_memory(err, "a JSON text");
}

static enum wf_cause parse(struct wf_json_document *document, size_t bytes, struct wf_error *err)
{
    struct reader reader = { document, document->text, document->text, 1, err };
    document->text[bytes] = '\0';
    enum wf_cause cause = read_value(&reader, NULL, 0);
    if (cause == WF_OK && reader.at != document->text + bytes)
        cause = refuse(&reader, "expected the end");
    if (cause != WF_OK)
        wf_json_document_destroy(document);
    return cause;
}

enum wf_cause wf_json_read(struct wf_json_document *out, const char *text, size_t bytes,
                           struct wf_error *err)
{
    WF_TRY(make_room(out, bytes, err));
    if (bytes > 0)
        memcpy(out->text, text, bytes);
    return parse(out, bytes, err);
}

static enum wf_cause read_open_file(struct wf_json_document *out, int fd, struct wf_error *err)
{
    struct stat facts;
    if (fstat(fd, &facts) != 0 || !S_ISREG(facts.st_mode))
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL, "it is not a regular file");
    size_t size = (size_t)facts.st_size, bytes = 0;
    WF_TRY(make_room(out, size, err));
    for (ssize_t got; bytes < size && (got = read(fd, out->text + bytes, size - bytes)) != 0;) {
        if (got < 0 && errno != EINTR) {
            wf_fail_errno(err, "cannot read it");
            wf_json_document_destroy(out);
            return err->cause;
        }
        bytes += got > 0 ? (size_t)got : 0;
    }
    return parse(out, bytes, err);
}

enum wf_cause wf_json_read_file(struct wf_json_document *out, const char *path,
                                struct wf_error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK); /* It may be a FIFO. */
    if (fd < 0)
        return wf_fail_errno(err, "cannot open it");
    enum wf_cause cause = read_open_file(out, fd, err);
    close(fd);
    return cause;
}

void wf_json_document_destroy(struct wf_json_document *document)
{
    free(document->values.items);
    free(document->text);
    *document = (struct wf_json_document){ 0 };
}

const struct wf_json_value *wf_json_member(const struct wf_json_value *object, const char *key)
{
    if (object && object->type == WF_JSON_OBJECT)
        WF_JSON_EACH (member, object)
            if (strcmp(member->key, key) == 0)
                return member;
    return NULL;
}

const struct wf_json_value *wf_json_typed(const struct wf_json_value *object, const char *key,
                                          enum wf_json_type type)
{
    const struct wf_json_value *member = wf_json_member(object, key);
    return member && member->type == type ? member : NULL;
}

const char *wf_json_text(const struct wf_json_value *object, const char *key)
{
    const struct wf_json_value *member = wf_json_typed(object, key, WF_JSON_STRING);
    return member ? member->text : "";
}
