/* diag/folder.c: making a folder, and naming a process's file in it. */
#include "diag/folder.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "control/wire.h"

enum wf_cause wf_folder_open(const char *path, int *fd, struct wf_error *err)
{
    char parent[PATH_MAX];
    snprintf(parent, sizeof parent, "%s", path);
    for (char *slash = parent; *slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(parent, 0777);
    }
    int refusal = mkdir(path, 0777) == 0 ? 0 : errno;
    if ((*fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC)) >= 0)
        return WF_OK;
    if (errno == ENOENT && refusal)
        errno = refusal;
    return wf_fail_errno(err, "cannot make or open the folder");
}

enum wf_cause wf_folder_name_file(char name[WF_FILE_NAME_BYTES], const char *prefix,
                                  const char *suffix, struct wf_error *err)
{
    char host[WF_HOST_BYTES];
    uint32_t tail;
    WF_TRY(wf_random_fill(&tail, sizeof tail, err));
    wf_host_name(host);
    for (char *c = host; *c; c++)
        if ((unsigned char)*c > 0x7f || (!isalnum((unsigned char)*c) && *c != '-'))
            *c = '_';
    snprintf(name, WF_FILE_NAME_BYTES, "%s%s-%d-%08x%s", prefix, host, getpid(), tail, suffix);
    return WF_OK;
}
