/* hosts.c: making the namespaces and their links with `ip`. */
#include "hosts.h"

#include <fcntl.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int spaces[MAX_HOSTS], space_count;

__attribute__((format(printf, 1, 2))) static bool shell(const char *format, ...)
{
    char command[512] = "PATH=$PATH:/usr/sbin:/sbin; ";
    size_t length = strlen(command);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(command + length, sizeof command - length, format, arguments);
    va_end(arguments);
    int status;
    pid_t child = fork();
    if (child == 0) {
        execl("/bin/sh", "sh", "-ec", command, NULL);
        _exit(127);
    }
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static int enter_new_space(void)
{
    return unshare(CLONE_NEWNET) == 0 ? open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC) : -1;
}

static bool await_link(const char *name)
{
    return shell("for i in $(seq 500); do ip -brief link show %s | grep -q ' UP ' && exit; "
                 "sleep 0.02; done; exit 1",
                 name);
}

static bool add_host(int hub, int host)
{
    char port[16];
    snprintf(port, sizeof port, "p%d", host);
    return (spaces[space_count++] = enter_new_space()) >= 0 &&
           shell("ip link add name eth0 type veth peer name %s netns /proc/%d/fd/%d; "
                 "ip address add 198.51.100.%d/24 dev eth0; ip link set eth0 up; ip link set lo up",
                 port, getpid(), hub, host + 1) &&
           setns(hub, CLONE_NEWNET) == 0 && shell("ip link set %s master hub up", port) &&
           await_link(port) && setns(spaces[host], CLONE_NEWNET) == 0 && await_link("eth0") &&
           setns(hub, CLONE_NEWNET) == 0;
}

bool hosts_create(int count)
{
    int hub = enter_new_space();
    if (hub < 0)
        return false;
    bool good = shell("ip link add name hub type bridge; ip link set hub up");
    for (int host = 0; good && host < count; host++)
        good = add_host(hub, host);
    close(hub);
    return good;
}

bool hosts_enter(int host)
{
    char name[16];
    int length = snprintf(name, sizeof name, "host%d", host);
    bool good = setns(spaces[host], CLONE_NEWNET) == 0 && unshare(CLONE_NEWUTS) == 0 &&
                sethostname(name, (size_t)length) == 0;
    while (space_count > 0)
        close(spaces[--space_count]);
    return good;
}
