/* abi.cpp: compiles only if src/driver/cuda.h agrees with the toolkit's cuda.h. */
#define __CUDA_API_VERSION_INTERNAL /* Declares every entry point under its exact symbol. */
#include <cuda.h>

extern "C" {
#include "driver/cuda.h"
}

#include "abi.h"

SAME_STRUCT(wf_cu_uuid, CUuuid);
SAME_STRUCT(wf_cu_fabric_handle, CUmemFabricHandle);
SAME_STRUCT(wf_cu_location, CUmemLocation);
SAME_FIELD(wf_cu_location, type, CUmemLocation, type);
SAME_FIELD(wf_cu_location, id, CUmemLocation, id);
SAME_STRUCT(wf_cu_access, CUmemAccessDesc);
SAME_FIELD(wf_cu_access, location, CUmemAccessDesc, location);
SAME_FIELD(wf_cu_access, flags, CUmemAccessDesc, flags);
SAME_STRUCT(wf_cu_allocation, CUmemAllocationProp);
SAME_FIELD(wf_cu_allocation, type, CUmemAllocationProp, type);
SAME_FIELD(wf_cu_allocation, handle_types, CUmemAllocationProp, requestedHandleTypes);
SAME_FIELD(wf_cu_allocation, location, CUmemAllocationProp, location);
SAME_FIELD(wf_cu_allocation, windows_only, CUmemAllocationProp, win32HandleMetaData);
SAME_FIELD(wf_cu_allocation, compression, CUmemAllocationProp, allocFlags.compressionType);
SAME_FIELD(wf_cu_allocation, rdma_capable, CUmemAllocationProp, allocFlags.gpuDirectRDMACapable);
SAME_FIELD(wf_cu_allocation, usage, CUmemAllocationProp, allocFlags.usage);
SAME_STRUCT(wf_cu_launch_attribute, CUlaunchAttribute);
SAME_FIELD(wf_cu_launch_attribute, value, CUlaunchAttribute, value);
SAME_STRUCT(wf_cu_launch, CUlaunchConfig);
SAME_FIELD(wf_cu_launch, shared_bytes, CUlaunchConfig, sharedMemBytes);
SAME_FIELD(wf_cu_launch, stream, CUlaunchConfig, hStream);
SAME_FIELD(wf_cu_launch, attributes, CUlaunchConfig, attrs);
SAME_FIELD(wf_cu_launch, attribute_count, CUlaunchConfig, numAttrs);
SAME_STRUCT(wf_cu_multicast, CUmulticastObjectProp);
SAME_FIELD(wf_cu_multicast, devices, CUmulticastObjectProp, numDevices);
SAME_FIELD(wf_cu_multicast, bytes, CUmulticastObjectProp, size);
SAME_FIELD(wf_cu_multicast, handle_types, CUmulticastObjectProp, handleTypes);
SAME_FIELD(wf_cu_multicast, flags, CUmulticastObjectProp, flags);

WF_CU_FUNCTIONS(SAME_FUNCTION)
WF_CU_OPTIONAL_FUNCTIONS(SAME_FUNCTION)
