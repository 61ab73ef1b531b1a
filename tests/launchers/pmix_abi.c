/* launchers/pmix_abi.c: compiles only if Weft's declarations agree with pmix.h, where there is one.
 */
#include <assert.h>
#include <string.h>

#include "control/launcher_pmix.h"

#if __has_include(<pmix.h>)
#include <pmix.h>

#define SAME(ours, theirs) static_assert((ours) == (theirs), #ours)

SAME(sizeof(struct wf_pmix_process), sizeof(pmix_proc_t));
SAME(offsetof(struct wf_pmix_process, rank), offsetof(pmix_proc_t, rank));
SAME(sizeof(struct wf_pmix_value), sizeof(pmix_value_t));
SAME(offsetof(struct wf_pmix_value, data), offsetof(pmix_value_t, data));
SAME(sizeof(struct wf_pmix_info), sizeof(pmix_info_t));
SAME(offsetof(struct wf_pmix_info, flags), offsetof(pmix_info_t, flags));
SAME(offsetof(struct wf_pmix_info, value), offsetof(pmix_info_t, value));
SAME(sizeof(uint16_t), sizeof(pmix_data_type_t));
SAME(sizeof(uint8_t), sizeof(pmix_scope_t));
SAME(WF_PMIX_BOOL, PMIX_BOOL);
SAME(WF_PMIX_STRING, PMIX_STRING);
SAME(WF_PMIX_UINT16, PMIX_UINT16);
SAME(WF_PMIX_UINT32, PMIX_UINT32);
SAME(WF_PMIX_GLOBAL, PMIX_GLOBAL);
SAME(WF_PMIX_ALL_RANKS, PMIX_RANK_WILDCARD);

int main(void)
{
    return strcmp(WF_PMIX_COLLECT_DATA, PMIX_COLLECT_DATA) != 0 ||
           strcmp(WF_PMIX_JOB_SIZE, PMIX_JOB_SIZE) != 0 ||
           strcmp(WF_PMIX_LOCAL_RANK, PMIX_LOCAL_RANK) != 0;
}
#endif
