/* base/lock.h: process-wide mutexes that a forked child can still take. */
#pragma once
#include <pthread.h>

/* Defines a static mutex. The child of a fork gets it unlocked, since the thread that held it is
 * not there. */
#define WF_DEFINE_LOCK(name)                                         \
    static pthread_mutex_t name = PTHREAD_MUTEX_INITIALIZER;         \
    static void name##_reset(void)                                   \
    {                                                                \
        pthread_mutex_init(&name, NULL);                             \
    }                                                                \
    __attribute__((constructor)) static void name##_watch_fork(void) \
    {                                                                \
        pthread_atfork(NULL, NULL, name##_reset);                    \
    }
