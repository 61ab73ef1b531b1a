/* base/thread.h: threads that stay out of the program's way. */
#pragma once
#include <pthread.h>

#include "base/error.h"

/* Starts `run(argument)` with every signal blocked, so the program's signals reach its own threads.
 * The caller joins or detaches *thread. `name` has at most 15 characters. */
enum wf_cause wf_thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
                              void *argument, struct wf_error *err);

/* Makes the calling thread's sleeps end on time; the usual 50 us of slack would dwarf short naps.
 * A larger slack is someone's choice, and stays. */
void wf_thread_sharpen_naps(void);
