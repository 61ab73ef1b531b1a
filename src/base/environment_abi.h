/* base/environment_abi.h: the tables that NCCL's environment plugins export, in versions 1 and 2.
 * Only the layouts are NCCL's. Results are those of ncclResult_t. */
#pragma once
#include <stdint.h>

#include "base/plugin.h"

struct wf_env_plugin_table {
    const char *name;
    union {
        int (*v1)(uint8_t major, uint8_t minor, uint8_t patch, const char *suffix);
        int (*v2)(uint8_t major, uint8_t minor, uint8_t patch, const char *suffix,
                  wf_plugin_logger logger);
    } init;
    int (*finalize)(void);
    const char *(*get)(const char *name); /* NULL if unset; lasts until `name` is asked again */
};
