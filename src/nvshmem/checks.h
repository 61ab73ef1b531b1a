/* nvshmem/checks.h: checks of the PEs and addresses in host and stream calls. Each ends the job on
 * a mistake. */
#pragma once
#include "nvshmem/job.h"

void wf_nv_check_pe(const char *call, int pe);

/* In the symmetric heap: one aligned word, and at least one element at a positive stride. */
void wf_nv_check_word(const char *call, const void *at, uint64_t bytes);
void wf_nv_check_array(const char *call, const char *at, uint64_t count, int64_t stride,
                       uint32_t element_bytes);

/* The address at which kernels reach a local buffer, or NULL for the host's plain memory. Needs the
 * context current. */
char *wf_nv_reach(const char *call, const char *at);
