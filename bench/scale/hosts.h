/* hosts.h: network namespaces on one bridge. They have no names, and go with the program. */
#pragma once
#include <stdbool.h>

#define MAX_HOSTS 250

/* Moves this process into a namespace of its own, which holds the bridge. Needs root, and `ip`. */
bool hosts_create(int count);

/* Moves this process to one of them, and lets go of the others. */
bool hosts_enter(int host);
