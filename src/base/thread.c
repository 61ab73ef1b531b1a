/* base/thread.c: starting threads. */
#include "base/thread.h"

#include <errno.h>
#include <signal.h>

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
