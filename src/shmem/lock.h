/* shmem/lock.h: locks between PEs, served in the order of arrival. A lock is a symmetric word that
 * starts as 0 on every PE. Several threads of one PE may ask for it. */
#pragma once
#include <stdbool.h>

void wf_lock_set(const char *call, long *lock);

/* True if it has taken the lock. Never waits. */
bool wf_lock_try(const char *call, long *lock);

/* Completes this PE's writes first. */
void wf_lock_clear(const char *call, long *lock);
