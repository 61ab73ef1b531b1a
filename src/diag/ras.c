/* diag/ras.c: reading a RAS client's commands. */
#include "diag/ras.h"

#include <string.h>

static bool is_number(const char *text)
{
    return text[0] && !text[strspn(text, "0123456789")];
}

/* What follows `command` and a space, or NULL. */
static const char *argument_of(const char *line, const char *command)
{
    size_t length = strlen(command);
    return strncmp(line, command, length) == 0 && line[length] == ' ' ? line + length + 1 : NULL;
}

static const char *obey(struct wf_ras_request *request, const char *line)
{
    const char *argument;
    if (argument_of(line, "client protocol"))
        return "SERVER PROTOCOL " WF_RAS_PROTOCOL "\n";
    if ((argument = argument_of(line, "timeout"))) {
        if (!is_number(argument))
            return "ERROR: TIMEOUT takes a whole number of seconds\n";
        uint64_t seconds = wf_min(strtoull(argument, NULL, 10), WF_RAS_MAX_TIMEOUT_S);
        request->timeout_s = seconds ? (int)seconds : WF_RAS_MAX_TIMEOUT_S;
        return "OK\n";
    }
    if ((argument = argument_of(line, "set format"))) {
        if (strcmp(argument, "json") != 0 && strcmp(argument, "text") != 0)
            return "ERROR: the formats are text and json\n";
        request->json = argument[0] == 'j';
        return "OK\n";
    }
    if (strcmp(line, "monitor") == 0 || argument_of(line, "monitor"))
        return "ERROR: Weft sends no events; repeat STATUS, or use weft status --watch\n";
    request->verbose = strcmp(line, "verbose status") == 0;
    request->complete = request->verbose || strcmp(line, "status") == 0;
    return request->complete ? NULL : "ERROR: unknown command\n";
}

/* The line is kept in lower case, which tolower would take from the program's locale. */
const char *wf_ras_take(struct wf_ras_request *request, char byte)
{
    assert(!request->complete && !request->refused);
    if (byte != '\n') {
        request->refused = request->length == sizeof request->line - 1;
        if (request->refused)
            return "ERROR: the line is too long\n";
        request->line[request->length++] = byte >= 'A' && byte <= 'Z' ? (char)(byte - 'A' + 'a')
                                           : byte                     ? byte
                                                                      : '?';
        return NULL;
    }
    request->refused = ++request->lines > WF_RAS_MAX_LINES;
    if (request->refused)
        return "ERROR: too many commands\n";
    if (request->length > 0 && request->line[request->length - 1] == '\r')
        request->length--;
    request->line[request->length] = '\0';
    request->length = 0;
    return obey(request, request->line);
}
