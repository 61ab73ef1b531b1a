/* rig/crew.h: the processes or threads that play the ranks. They meet and share values through
 * memory of their own, so a scenario never relies on the library to test the library. */
#pragma once
#include "rig/scenario.h"

/* Runs the jobs in order, printing "ok JOB" or "skip JOB: WHY" for each. The first failure ends
 * the run. Returns the exit status. */
int crew_run(const struct job *jobs, int job_count, bool as_threads);

/* How many ranks those jobs take. */
int crew_size(const struct job *jobs, int job_count);

/* That number if a launcher has started the ranks, or else 0. */
int crew_launched_size(void);

bool crew_is_threads(void);

/* The digit of the host that the current job puts a rank on, or 0 if it names none. */
int crew_host(int rank);

/* Waits for every thread that runs the current job's body. */
void crew_meet(void);

/* Collective. Copies `root`'s value, of at most 1 KiB, to all. */
void crew_share(void *value, size_t bytes, int root);

/* Collective. The sum of all ranks' values. */
int crew_sum(int value);

/* Ends this rank's process at once, with no clean-up; the others meet without it. */
_Noreturn void crew_leave(void);

/* Marks the job as skipped. The body should then return. */
void crew_skip(const char *why);

/* Says what this rank is doing, for the report of a failure or a missed deadline. */
__attribute__((format(printf, 1, 2))) void crew_note(const char *format, ...);

/* Reports a failure and ends the run. Any thread may call it. */
__attribute__((format(printf, 1, 2))) _Noreturn void fail(const char *format, ...);

double now_s(void);
void pause_ms(int ms);
