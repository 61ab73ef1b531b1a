/* base/nccl_variables.h: what NCCL's variables do here.
 *
 * One that is an alias in the table of settings works. If it is also listed here, it differs from
 * NCCL's as its note says. Any other that is listed here has no effect, and its note says why. */
#pragma once
#include <stddef.h>

struct wf_nccl_variable {
    const char *name, *note;
};

extern const struct wf_nccl_variable wf_nccl_variables[];
extern const size_t wf_nccl_variable_count;

/* NULL if it is not listed. */
const struct wf_nccl_variable *wf_nccl_variable_named(const char *name);
