/* net/foreign.c: guards around the start of other people's libraries. */
#include "net/foreign.h"

#include <assert.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/lock.h"
#include "base/portable.h"

#define MOST_DESCRIPTORS 128
#define SPARE_DESCRIPTORS 20
#define SPARE_BYTES (256 * WF_MIB)

/* Not all, so as to undo as little as possible of what other threads do meanwhile. */
static const int coveted[] = { SIGINT, SIGTERM, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT };

WF_DEFINE_LOCK(foreign_lock)

void wf_foreign_enter(struct wf_signal_state *saved)
{
    sigset_t others; /* The coveted ones must still end a program whose library hangs. */
    sigfillset(&others);
    for (size_t i = 0; i < WF_LENGTH(coveted); i++)
        sigdelset(&others, coveted[i]);
    pthread_mutex_lock(&foreign_lock);
    pthread_sigmask(SIG_BLOCK, &others, &saved->mask);
    for (size_t i = 0; i < WF_LENGTH(coveted); i++)
        sigaction(coveted[i], NULL, &saved->actions[coveted[i]]);
}

void wf_foreign_leave(const struct wf_signal_state *saved)
{
    for (size_t i = 0; i < WF_LENGTH(coveted); i++) {
        struct sigaction now;
        const struct sigaction *before = &saved->actions[coveted[i]];
        if (sigaction(coveted[i], NULL, &now) == 0 && now.sa_handler != before->sa_handler)
            sigaction(coveted[i], before, NULL);
    }
    pthread_sigmask(SIG_SETMASK, &saved->mask, NULL);
    pthread_mutex_unlock(&foreign_lock);
}

bool wf_foreign_has_descriptors(int needed)
{
    int fds[MOST_DESCRIPTORS], count = 0;
    assert(needed <= MOST_DESCRIPTORS);
    while (count < needed && (fds[count] = eventfd(0, EFD_CLOEXEC)) >= 0)
        count++;
    int refusal = errno;
    for (int i = 0; i < count; i++)
        close(fds[i]);
    errno = refusal;
    return count == needed;
}

enum wf_cause wf_foreign_check_room(const char *user, struct wf_error *err)
{
    void *spare = mmap(NULL, SPARE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (spare == MAP_FAILED)
        return wf_fail_errno(err, "cannot start %s", user);
    munmap(spare, SPARE_BYTES);
    if (!wf_foreign_has_descriptors(SPARE_DESCRIPTORS))
        return wf_fail_errno(err, "cannot start %s", user);
    return WF_OK;
}
