/* base/conf.h: the lines of a settings file, in version 1 of the format (docs/configuration.md). */
#pragma once
#include <stdbool.h>
#include <stddef.h>

/* Start from { .at = text, .end = text + bytes }. The text is changed in place, and so is *end. */
struct wf_conf_reader {
    char *at, *end;
    int line;
};

struct wf_conf_line {
    int number;
    const char *name, *value; /* within the text */
    const char *problem;      /* if not NULL, why the line gives neither. It quotes nothing. */
};

/* Gives the next line that is neither empty nor a comment. False at the end. */
bool wf_conf_next(struct wf_conf_reader *reader, struct wf_conf_line *out);
