/* control/launcher_pmix.h: the little of PMIx's binary interface that Weft uses, declared here so
 * that the build needs no header. A test compares it with pmix.h. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { WF_PMIX_BOOL = 1, WF_PMIX_STRING = 3, WF_PMIX_UINT16 = 13, WF_PMIX_UINT32 = 14 };
enum { WF_PMIX_GLOBAL = 3 };

#define WF_PMIX_ALL_RANKS (UINT32_MAX - 1)
#define WF_PMIX_COLLECT_DATA "pmix.collect"
#define WF_PMIX_JOB_SIZE "pmix.job.size"
#define WF_PMIX_LOCAL_RANK "pmix.lrank"

struct wf_pmix_process {
    char space[256];
    uint32_t rank;
};

struct wf_pmix_value {
    uint16_t type;
    union {
        bool flag;
        char *string;
        uint16_t u16;
        uint32_t u32;
        void *widest[3];
    } data;
};

struct wf_pmix_info {
    char key[512];
    uint32_t flags;
    struct wf_pmix_value value;
};

/* Each has PMIx_ before its name. */
/* clang-format off */
#define WF_PMIX_FUNCTIONS(X) \
    X(int, Init, (struct wf_pmix_process *, struct wf_pmix_info *, size_t)) \
    X(int, Finalize, (const struct wf_pmix_info *, size_t)) \
    X(int, Put, (uint8_t, const char *, struct wf_pmix_value *)) \
    X(int, Commit, (void)) \
    X(int, Fence, (const struct wf_pmix_process *, size_t, const struct wf_pmix_info *, size_t)) \
    X(int, Get, (const struct wf_pmix_process *, const char *, const struct wf_pmix_info *, size_t, struct wf_pmix_value **)) \
    X(const char *, Error_string, (int))
/* clang-format on */
