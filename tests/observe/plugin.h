/* plugin.h: what the test's tuner and profiler share. Each writes a line of JSON for all that it is
 * told, to a file in the folder PLUGIN_LOG that is named after the process. */
#pragma once
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PASTE(stem, version) stem##version
#define VERSIONED(stem, version) PASTE(stem, version)

enum { WARNING = 2, INTERNAL_ERROR = 3 };

typedef void (*logger)(int level, unsigned long subsystems, const char *file, int line,
                       const char *format, ...);

static inline bool is_set(const char *variable, const char *value)
{
    const char *found = getenv(variable);
    return found && !strcmp(found, value);
}

/* The format has ' where the line gets ". */
__attribute__((format(printf, 1, 2))) static inline void record(const char *format, ...)
{
    char path[4096], line[1024];
    va_list arguments;
    if (!getenv("PLUGIN_LOG"))
        return;
    va_start(arguments, format);
    int bytes = vsnprintf(line, sizeof line - 1, format, arguments);
    va_end(arguments);
    for (char *quote = line; (quote = strchr(quote, '\''));)
        *quote = '"';
    line[bytes++] = '\n';
    snprintf(path, sizeof path, "%s/%d", getenv("PLUGIN_LOG"), getpid());
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (fd < 0 || write(fd, line, (size_t)bytes) != bytes)
        abort();
    close(fd);
}
