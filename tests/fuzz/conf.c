/* fuzz/conf.c: any bytes give lines in order, and a value that is written in quotes reads back. */
#include "base/conf.h"

#include <stdio.h>

#include "fuzz.h"

static void check_round_trip(const struct wf_conf_line *line)
{
    char *text = malloc(strlen(line->name) + 2 * strlen(line->value) + sizeof "=\"\"");
    assert(text);
    char *end = text + sprintf(text, "%s=\"", line->name);
    for (const char *at = line->value; *at; *end++ = *at++)
        if (*at == '"' || *at == '\\')
            *end++ = '\\';
    *end++ = '"';
    struct wf_conf_reader reader = { .at = text, .end = end };
    struct wf_conf_line again;
    bool found = wf_conf_next(&reader, &again);
    assert(found && !again.problem && reader.at == reader.end);
    assert(strcmp(again.name, line->name) == 0 && strcmp(again.value, line->value) == 0);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    char *text = fuzz_text(data, bytes);
    struct wf_conf_reader reader = { .at = text, .end = text + bytes };
    struct wf_conf_line line;
    for (int last = 0; wf_conf_next(&reader, &line); last = line.number) {
        assert(line.number > last && (size_t)line.number <= bytes);
        if (line.problem)
            continue;
        assert(*line.name && !strpbrk(line.name, "= \r\n") && !strpbrk(line.value, "\r\n"));
        check_round_trip(&line);
    }
    free(text);
    return 0;
}
