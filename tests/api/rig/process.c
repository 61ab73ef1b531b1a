/* rig/process.c: reading /proc. */
#include "rig/process.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "rig/check.h"

size_t process_number(const char *path, const char *label)
{
    FILE *file = fopen(path, "r");
    if (!file)
        return 0;
    size_t number = 0;
    for (char line[256]; !number && fgets(line, sizeof line, file);)
        if (strncmp(line, label, strlen(label)) == 0)
            number = strtoull(line + strlen(label), NULL, 10);
    fclose(file);
    return number;
}

static int count_entries(const char *path)
{
    DIR *folder = opendir(path);
    CHECK(folder);
    int count = 0;
    for (struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

int process_descriptors(void)
{
    return count_entries("/proc/self/fd") - 1; /* One is the listing's own. */
}

void process_list_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    CHECK(folder);
    for (struct dirent *entry; (entry = readdir(folder));) {
        char target[256];
        ssize_t bytes = readlinkat(dirfd(folder), entry->d_name, target, sizeof target);
        if (bytes > 0)
            fprintf(stderr, "pid %d has %s: %.*s\n", getpid(), entry->d_name, (int)bytes, target);
    }
    closedir(folder);
}

int process_threads(void)
{
    return count_entries("/proc/self/task");
}

int process_threads_named(const char *prefix)
{
    DIR *folder = opendir("/proc/self/task");
    CHECK(folder);
    int count = 0;
    for (struct dirent *entry; (entry = readdir(folder));) {
        char path[300], name[32];
        snprintf(path, sizeof path, "/proc/self/task/%s/comm", entry->d_name);
        FILE *file = fopen(path, "r");
        if (!file)
            continue;
        count += fgets(name, sizeof name, file) && strncmp(name, prefix, strlen(prefix)) == 0;
        fclose(file);
    }
    closedir(folder);
    return count;
}

int process_mappings(const char *fragment)
{
    FILE *file = fopen("/proc/self/maps", "r");
    CHECK(file);
    int count = 0;
    for (char line[KIB]; fgets(line, sizeof line, file);)
        count += strstr(line, fragment) != NULL;
    fclose(file);
    return count;
}

static void enter(long pid, const char *kind)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%ld/ns/%s", pid, kind);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    CHECK(fd >= 0 && setns(fd, 0) == 0);
    close(fd);
}

size_t process_resident_bytes(const char *fragment)
{
    FILE *file = fopen("/proc/self/maps", "r");
    size_t page = (size_t)sysconf(_SC_PAGESIZE), bytes = 0;
    CHECK(file);
    for (char line[512]; fgets(line, sizeof line, file);) {
        void *start, *end;
        if (!strstr(line, fragment) || sscanf(line, "%p-%p", &start, &end) != 2)
            continue;
        for (char *at = start; at < (char *)end; at += page) {
            unsigned char state;
            bytes += mincore(at, page, &state) == 0 && state & 1 ? page : 0;
        }
    }
    fclose(file);
    return bytes;
}

void process_enter_host(int index)
{
    char *pids = getenv("TEST_HOSTS");
    if (!pids)
        return;
    long pid = 0;
    for (int i = 0; i <= index; i++)
        pid = strtol(pids, &pids, 10);
    enter(pid, "net");
    enter(pid, "uts");
}

double process_cpu_s(void)
{
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec + 1e-9 * (double)used.tv_nsec;
}
