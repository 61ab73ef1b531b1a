/* layout.c: prints the binary interface that nccl.h describes. Valid C99, C11 and C++. */
#include <nccl.h>
#include <stdio.h>
#include <weft.h>

#define SHOW(value) printf("%s %lld\n", #value, (long long)(value))
#define SHOW_FIELD(type, field) printf("%s.%s %d\n", #type, #field, (int)offsetof(type, field))
#define SHOW_OPTION(field, unset) \
    (SHOW_FIELD(ncclConfig_t, field), printf("unset.%s %d\n", #field, config.field == (unset)))

static void show_config(void)
{
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    SHOW_FIELD(ncclConfig_t, size);
    SHOW_FIELD(ncclConfig_t, magic);
    SHOW_FIELD(ncclConfig_t, version);
    SHOW(config.size);
    SHOW(config.magic);
    SHOW(config.version);
    SHOW_OPTION(blocking, INT_MIN);
    SHOW_OPTION(cgaClusterSize, INT_MIN);
    SHOW_OPTION(minCTAs, INT_MIN);
    SHOW_OPTION(maxCTAs, INT_MIN);
    SHOW_OPTION(netName, NULL);
    SHOW_OPTION(splitShare, INT_MIN);
    SHOW_OPTION(trafficClass, INT_MIN);
    SHOW_OPTION(commName, NULL);
    SHOW_OPTION(collnetEnable, INT_MIN);
    SHOW_OPTION(CTAPolicy, INT_MIN);
    SHOW_OPTION(shrinkShare, INT_MIN);
    SHOW_OPTION(nvlsCTAs, INT_MIN);
    SHOW_OPTION(nChannelsPerNetPeer, INT_MIN);
    SHOW_OPTION(nvlinkCentricSched, INT_MIN);
}

static void show_call_config(void)
{
    ncclCollConfig_t call = NCCL_COLLCONFIG_INITIALIZER;
    SHOW(call.size);
    SHOW(call.magic);
    SHOW(call.forceAlgSelection);
    SHOW_FIELD(ncclCollConfig_t, ext);
    SHOW_FIELD(ncclCollConfig_t, minCTAs);
    SHOW_FIELD(ncclCollConfig_t, maxCTAs);
    SHOW_FIELD(ncclCollConfig_t, nvlsCTAs);
    SHOW_FIELD(ncclCollConfig_t, cgaClusterSize);
    SHOW_FIELD(ncclCollConfig_t, algSelection);
    SHOW_FIELD(ncclCollConfig_t, forceAlgSelection);
    SHOW_FIELD(ncclCollConfig_t, CTAPolicy);
    SHOW_FIELD(ncclCollConfig_t, userProfilerTag);
    SHOW_FIELD(ncclCollConfig_t, launchCompletionEvent);
    SHOW(sizeof(ncclConfigExt_t));
}

int main(void)
{
    ncclSimInfo_t info = NCCL_SIM_INFO_INITIALIZER;
    int version = 0;
    show_config();
    show_call_config();
    SHOW(info.size);
    SHOW(info.magic);
    SHOW_FIELD(ncclSimInfo_t, estimatedTime);
    SHOW(sizeof(ncclUniqueId));
    SHOW(NCCL_VERSION_CODE);
    SHOW(NCCL_VERSION(2, 28, 9));
    SHOW(NCCL_VERSION(2, 8, 4));
    /* These link only if the declarations have C linkage. */
    if (pncclGetVersion(&version) != ncclSuccess || !weft_version())
        return 1;
    SHOW(version);
    return 0;
}
