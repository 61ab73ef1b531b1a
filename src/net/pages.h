/* net/pages.h: memory that a back end may register with an adapter. */
#pragma once
#include <stddef.h>

/* Whole pages of zeros that share none with other data, and that a forked child does not get. NULL,
 * with errno set, if memory is short. */
void *wf_pages_create(size_t bytes);

/* Takes NULL too. */
void wf_pages_destroy(void *pages, size_t bytes);
