/* driver/nvml.c: opening NVIDIA's management library. */
#include "driver/nvml.h"

#include <dlfcn.h>
#include <string.h>

bool wf_nvml_load(struct wf_nvml *out)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return false;
#define BIND(name, suffix, parameters) \
    memcpy(&out->name, &(void *){ dlsym(library, #name #suffix) }, sizeof out->name);
    WF_NVML_FUNCTIONS(BIND)
    return true;
}
