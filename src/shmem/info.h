/* shmem/info.h: the list that SHMEM_INFO and NVSHMEM_INFO ask for. */
#pragma once

/* Prints each setting whose first alias starts with `prefix`, with its value and help. */
void wf_pe_print_settings(const char *prefix);
