/* base/proc_stat.c: reading /proc/PID/stat. */
#include "base/proc_stat.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct wf_proc_stat wf_proc_stat_read(pid_t pid)
{
    char path[32], text[256];
    snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
    FILE *file = fopen(path, "re");
    if (!file)
        return (struct wf_proc_stat){ 0 };
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    /* "pid (name) state parent ...", where the name may hold anything. */
    const char *name_end = strrchr(text, ')');
    if (!name_end || strlen(name_end) <= 4)
        return (struct wf_proc_stat){ 0 };
    return (struct wf_proc_stat){ name_end[2], (pid_t)strtol(name_end + 4, NULL, 10) };
}
