/* abi_nvml.cpp: compiles only if src/driver/nvml.h agrees with the toolkit's nvml.h. */
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>

#define nvmlProcessInfo_st nvmlProcessInfo_v2_st
extern "C" {
#include "driver/nvml.h"
}

#include "../stub/abi.h"

SAME_STRUCT(wf_nvml_registration, nvmlGpuFabricInfo_t);
SAME_FIELD(wf_nvml_registration, cluster, nvmlGpuFabricInfo_t, clusterUuid);
SAME_FIELD(wf_nvml_registration, status, nvmlGpuFabricInfo_t, status);
SAME_FIELD(wf_nvml_registration, state, nvmlGpuFabricInfo_t, state);
SAME_STRUCT(wf_nvml_fabric, nvmlGpuFabricInfo_v3_t);
SAME_FIELD(wf_nvml_fabric, registration.cluster, nvmlGpuFabricInfo_v3_t, clusterUuid);
SAME_FIELD(wf_nvml_fabric, registration.status, nvmlGpuFabricInfo_v3_t, status);
SAME_FIELD(wf_nvml_fabric, registration.state, nvmlGpuFabricInfo_v3_t, state);
SAME_FIELD(wf_nvml_fabric, health, nvmlGpuFabricInfo_v3_t, healthMask);
SAME_FIELD(wf_nvml_fabric, health, nvmlGpuFabricInfo_v2_t, healthMask);
SAME_FIELD(wf_nvml_fabric, summary, nvmlGpuFabricInfo_v3_t, healthSummary);
SAME_CONSTANT(WF_NVML_FABRIC_V2, nvmlGpuFabricInfo_v2)
SAME_CONSTANT(WF_NVML_FABRIC_V3, nvmlGpuFabricInfo_v3)
SAME_STRUCT(wf_nvml_field, nvmlFieldValue_t);
SAME_FIELD(wf_nvml_field, id, nvmlFieldValue_t, fieldId);
SAME_FIELD(wf_nvml_field, scope, nvmlFieldValue_t, scopeId);
SAME_FIELD(wf_nvml_field, error, nvmlFieldValue_t, nvmlReturn);
SAME_FIELD(wf_nvml_field, value.number, nvmlFieldValue_t, value.uiVal);

WF_NVML_FUNCTIONS(SAME_FUNCTION)
