/* doctor/gpus.h: what NVML and CUDA say about the GPUs. Both are asked in probes. */
#pragma once
#include "base/error.h"
#include "driver/nvml.h"
#include "node/survey.h"
#include "probe.h"

struct wf_gpu_state {
    int error; /* NVML's code if the GPU is lost or needs a reset */
    bool mig;
    int links, links_up;
    struct wf_nvml_fabric fabric;
};

struct wf_nvml_view {
    enum wf_ending ending;
    const char *step; /* the latest call or program */
    int error;        /* NVML's code for its start */
    int users;        /* processes that compute on a GPU, or -1 if that is unknown */
    int count;
    struct wf_gpu_state gpus[WF_SURVEY_GPUS];
};

/* Asks the library. Where that is absent and `try_program` is set, asks nvidia-smi. */
void wf_nvml_ask(struct wf_nvml_view *out, bool try_program, uint64_t limit_ms);

/* The part of that which runs nvidia-smi. It leaves *view alone if there is no such program. */
void wf_smi_ask(struct wf_nvml_view *view, uint64_t limit_ms);

struct wf_cuda_view {
    const char *step;
    bool started; /* the driver's start returned, with `error` or without */
    struct wf_error error;
    int version; /* 0 without a driver */
    int count;
    bool dma_buf;
    int team; /* GPUs in the multicast trial, 0 if there was none */
    int multicast_code;
    struct wf_error multicast_error;
};

/* For wf_probe_start, on a zeroed view. Starts CUDA and tries multicast. It opens no context. */
void wf_cuda_ask(void *view);
