/* base/thread.c: starting threads. */
#include "base/thread.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>

#include "base/clock.h"

#define USUAL_SLACK_NS (50 * WF_US)

enum wf_cause wf_thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
                              void *argument, struct wf_error *err)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int code = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (code != 0) {
        errno = code;
        return wf_fail_errno(err, "cannot start the thread %s", name);
    }
    pthread_setname_np(*thread, name);
    return WF_OK;
}

void wf_thread_sharpen_naps(void)
{
    if (prctl(PR_GET_TIMERSLACK) <= (int)USUAL_SLACK_NS)
        prctl(PR_SET_TIMERSLACK, (unsigned long)WF_US);
}
