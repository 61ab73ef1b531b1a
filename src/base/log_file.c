/* base/log_file.c: naming and opening the log's file. */
#include "base/log_file.h"

#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/lock.h"
#include "base/log.h"

#define LOCK_TRIES 250 /* a millisecond apart */

WF_DEFINE_LOCK(choice_lock)
static char chosen[PATH_MAX];
static int own = -1; /* Later files take its number, since a thread may be about to write. */
static atomic_int current = STDERR_FILENO;

int wf_log_file(void)
{
    /* Acquire: pairs with the release in wf_log_file_choose; the descriptor is open. */
    return atomic_load_explicit(&current, memory_order_acquire);
}

/* A path that is too long is cut to one that open refuses as such. */
static void expand(const char *pattern, char path[PATH_MAX])
{
    char host[WF_HOST_BYTES];
    wf_host_name(host);
    *path = '\0';
    for (size_t length = 0; *pattern && length < PATH_MAX; pattern++) {
        char *end = path + length;
        int code = *pattern == '%' && pattern[1] && strchr("hp%", pattern[1]) ? *++pattern : 0;
        length += (size_t)(code == 'h'   ? snprintf(end, PATH_MAX - length, "%s", host)
                           : code == 'p' ? snprintf(end, PATH_MAX - length, "%d", getpid())
                                         : snprintf(end, PATH_MAX - length, "%c", *pattern));
    }
}

/* False only if another's lock is in the way. Some file systems have none. */
static bool try_lock(int fd, short type)
{
    return fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = type }) == 0 ||
           (errno != EAGAIN && errno != EACCES);
}

/* Ranks may share a file, and so may the two libraries in one process. Each holds a read lock, so
 * only the first empties it. */
static bool empty_unless_in_use(int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return true;
    if (try_lock(fd, F_WRLCK) && ftruncate(fd, 0) != 0)
        return false;
    struct timespec nap = wf_timespec(WF_MS);
    for (int i = 0; i < LOCK_TRIES && !try_lock(fd, F_RDLCK); i++)
        nanosleep(&nap, NULL);
    return true;
}

static enum wf_cause open_path(const char *path, int *out, struct wf_error *err)
{
    /* Opening these again would empty the file that a shell has pointed them to. */
    *out = strcmp(path, "/dev/stdout") == 0 ? STDOUT_FILENO : STDERR_FILENO;
    if (!*path || *out == STDOUT_FILENO || strcmp(path, "/dev/stderr") == 0)
        return WF_OK;
    int fd = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0666);
    bool works = fd >= 0 && empty_unless_in_use(fd) && (own < 0 || dup3(fd, own, O_CLOEXEC) >= 0);
    if (!works)
        wf_fail(err, WF_SYSTEM, WF_THIS_RANK, "check NCCL_DEBUG_FILE, and create its folder",
                "cannot write the log to %.512s: %m", path);
    else if (own < 0)
        own = fd;
    if (fd >= 0 && fd != own)
        close(fd);
    if (!works)
        return WF_SYSTEM;
    *out = own;
    return WF_OK;
}

enum wf_cause wf_log_file_choose(const char *pattern, struct wf_error *err)
{
    char path[PATH_MAX];
    enum wf_cause cause = WF_OK;
    expand(pattern, path);
    pthread_mutex_lock(&choice_lock);
    if (strcmp(path, chosen) != 0) {
        int fd;
        memcpy(chosen, path, strlen(path) + 1);
        cause = open_path(path, &fd, err);
        atomic_store_explicit(&current, fd, memory_order_release);
    }
    pthread_mutex_unlock(&choice_lock);
    return cause;
}
