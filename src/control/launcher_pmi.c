/* control/launcher_pmi.c: the store of MPICH's mpiexec and of srun --mpi=pmi2. Both speak version
 * 1.1 of PMI on an inherited socket: a line of NAME=VALUE words, and one such line in return. */
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "control/launcher_parts.h"

#define LINE_BYTES 1024
#define FAREWELL_MS 2000
#define ADVICE "set NCCL_COMM_ID to HOST:PORT of rank 0, to do without PMI"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the socket and `used` */

static struct {
    pid_t pid; /* 0 until then */
    int fd;
    ino_t inode;
} used;

/* Asks MPI_Initialized or MPI_Finalized, which may be called at any time. */
static bool mpi_says(const char *question)
{
    int (*ask)(int *), answer = 0;
    memcpy(&ask, &(void *){ dlsym(RTLD_DEFAULT, question) }, sizeof ask);
    return ask && ask(&answer) == 0 && answer;
}

bool wf_process_has_mpi(void)
{
    return dlsym(RTLD_DEFAULT, "MPI_Initialized") != NULL;
}

/* The variable outlives the socket, whose number may since have gone to something else. */
enum wf_cause wf_pmi_check(int fd, struct wf_error *err)
{
    struct sockaddr_storage name = { 0 };
    socklen_t bytes = sizeof name;
    struct ucred maker;
    if (mpi_says("MPI_Finalized"))
        return wf_fail(err, WF_USAGE, WF_THIS_RANK, "create communicators before that, or " ADVICE,
                       "MPI_Finalize has closed the connection to the launcher");
    if (getpeername(fd, (struct sockaddr *)&name, &bytes) == 0 && name.ss_family == AF_UNIX &&
        bytes == sizeof name.ss_family &&
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &maker, &(socklen_t){ sizeof maker }) == 0 &&
        maker.pid != getpid())
        return WF_OK;
    return wf_fail(err, WF_USAGE, WF_THIS_RANK, "let the program inherit it, or " ADVICE,
                   "PMI_FD is %d, but that descriptor is not the launcher's socket", fd);
}

bool wf_pmi_field(const char *line, const char *name, char *value, size_t bytes)
{
    size_t name_length = strlen(name);
    for (size_t length; *(line += strspn(line, " ")); line += length) {
        length = strcspn(line, " ");
        if (strncmp(line, name, name_length) != 0 || line[name_length] != '=')
            continue;
        length -= name_length + 1;
        snprintf(value, bytes, "%.*s", (int)length, line + name_length + 1);
        return length < bytes;
    }
    return false;
}

/* A byte at a time, since what follows the line may be MPI's. */
static bool hear(int fd, int timeout_ms, char line[LINE_BYTES])
{
    for (size_t length = 0; length < LINE_BYTES; length++) {
        if (poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, timeout_ms) <= 0 ||
            recv(fd, line + length, 1, 0) != 1)
            return false;
        if (line[length] == '\n') {
            line[length] = '\0';
            return true;
        }
    }
    return false;
}

/* The answer replaces the request in `line`. */
static enum wf_cause ask(int fd, char line[LINE_BYTES], const char *expected, struct wf_error *err)
{
    char asked[32] = "", word[32];
    wf_pmi_field(line, "cmd", asked, sizeof asked);
    asked[strcspn(asked, "\n")] = '\0';
    if (send(fd, line, strlen(line), MSG_NOSIGNAL) != (ssize_t)strlen(line) || !hear(fd, -1, line))
        return wf_fail(err, WF_SYSTEM, WF_THIS_RANK,
                       "a launcher serves one program a rank; for more, " ADVICE,
                       "the launcher did not answer PMI's %s", asked);
    if (wf_pmi_field(line, "cmd", word, sizeof word) && strcmp(word, expected) == 0 &&
        (!wf_pmi_field(line, "rc", word, sizeof word) || strcmp(word, "0") == 0))
        return WF_OK;
    return wf_fail(err, WF_SYSTEM, WF_THIS_RANK, ADVICE,
                   "the launcher answered PMI's %s with \"%.200s\"", asked, line);
}

void wf_pmi_leave(void)
{
    static const char farewell[] = "cmd=finalize\n";
    char line[LINE_BYTES];
    struct stat status;
    if (pthread_mutex_trylock(&lock) != 0)
        return; /* A call is stuck, so the job has failed. */
    if (used.pid == getpid() && !mpi_says("MPI_Initialized") && fstat(used.fd, &status) == 0 &&
        status.st_ino == used.inode &&
        send(used.fd, farewell, sizeof farewell - 1, MSG_NOSIGNAL | MSG_DONTWAIT) > 0)
        hear(used.fd, FAREWELL_MS, line);
    used.pid = 0;
    pthread_mutex_unlock(&lock);
}

/* After a failure there is no farewell, so that mpiexec ends the other ranks. */
static void leave_at_exit(int status, void *unused)
{
    (void)unused;
    if (status == 0)
        wf_pmi_leave();
}

/* Slurm takes only one greeting, and both of Weft's libraries may be in a process. So the socket
 * itself is marked, with an option that has no effect on its kind. */
static enum wf_cause greet(int fd, struct wf_error *err)
{
    char line[LINE_BYTES] = "cmd=init pmi_version=1 pmi_subversion=1\n";
    struct stat status;
    int greeted = 0;
    getsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &greeted, &(socklen_t){ sizeof greeted });
    if (greeted || mpi_says("MPI_Initialized"))
        return WF_OK;
    WF_TRY(ask(fd, line, "response_to_init", err));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
    if (fstat(fd, &status) == 0 && on_exit(leave_at_exit, NULL) == 0) {
        used.pid = getpid();
        used.fd = fd;
        used.inode = status.st_ino;
    }
    return WF_OK;
}

static enum wf_cause share(struct wf_entry *entry, struct wf_error *err)
{
    char line[LINE_BYTES] = "cmd=get_my_kvsname\n", store[257];
    WF_TRY(greet(entry->fd, err));
    WF_TRY(ask(entry->fd, line, "my_kvsname", err));
    if (!wf_pmi_field(line, "kvsname", store, sizeof store))
        return wf_fail(err, WF_SYSTEM, WF_THIS_RANK, ADVICE, "the launcher names no PMI store");
    snprintf(line, sizeof line, "cmd=put kvsname=%s key=%s value=%s\n", store, entry->key,
             entry->value);
    if (entry->rank == 0)
        WF_TRY(ask(entry->fd, line, "put_result", err));
    snprintf(line, sizeof line, "cmd=barrier_in\n");
    WF_TRY(ask(entry->fd, line, "barrier_out", err));
    if (entry->rank == 0)
        return WF_OK;
    snprintf(line, sizeof line, "cmd=get kvsname=%s key=%s\n", store, entry->key);
    WF_TRY(ask(entry->fd, line, "get_result", err));
    if (!wf_pmi_field(line, "value", entry->value, sizeof entry->value))
        entry->value[0] = '\0';
    return WF_OK;
}

enum wf_cause wf_pmi_share(void *entry, struct wf_error *err)
{
    pthread_mutex_lock(&lock);
    enum wf_cause cause = share(entry, err);
    pthread_mutex_unlock(&lock);
    return cause;
}
