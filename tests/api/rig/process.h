/* rig/process.h: what this process holds, as the kernel reports it. */
#pragma once
#include <stddef.h>

/* The number after `label` on the first line that starts with it; 0 if there is none. */
size_t process_number(const char *path, const char *label);

int process_descriptors(void);
void process_list_descriptors(void); /* on stderr */
int process_threads(void);
int process_threads_named(const char *prefix);

/* Mappings whose line in /proc/self/maps holds `fragment`. */
int process_mappings(const char *fragment);

/* How much of those is in memory, whichever process has touched it. */
size_t process_resident_bytes(const char *fragment);

/* Moves the calling thread to the namespaces of one of the pids that $TEST_HOSTS lists, if it is
 * set: number `index`, from 0. */
void process_enter_host(int index);

/* Summed over all threads. */
double process_cpu_s(void);
