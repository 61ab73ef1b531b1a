/* base/roll_call.c: both ends of the roll call's socket. */
#include "base/roll_call.h"

#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"

#define VARIABLE "_WEFT_WITNESS" /* not a setting, and so not among the WEFT_ names */

static socklen_t make_address(const char *name, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){ .sun_family = AF_UNIX };
    int length =
        snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "weft-run-%.64s", name);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

int wf_roll_call_open(void)
{
    if (getenv(VARIABLE))
        return -1;
    char name[40];
    snprintf(name, sizeof name, "%d-%" PRIx64, (int)getpid(), wf_now_ns());
    struct sockaddr_un address;
    socklen_t bytes = make_address(name, &address);
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    if (bind(fd, (struct sockaddr *)&address, bytes) == 0 && setenv(VARIABLE, name, 1) == 0)
        return fd;
    close(fd);
    return -1;
}

bool wf_roll_call_has_heard(int roll_call)
{
    char byte;
    return recv(roll_call, &byte, 1, MSG_DONTWAIT | MSG_PEEK) >= 0;
}

void wf_roll_call_answer(void)
{
    const char *name = secure_getenv(VARIABLE);
    int fd = name ? socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;
    if (fd < 0)
        return;
    struct sockaddr_un address;
    socklen_t bytes = make_address(name, &address);
    /* A full queue refuses it, but has the news already. */
    sendto(fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL, (struct sockaddr *)&address, bytes);
    close(fd);
}
