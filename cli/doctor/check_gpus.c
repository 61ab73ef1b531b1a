/* doctor/check_gpus.c: whether NVML and CUDA start, and whether multicast works. */
#include <string.h>

#include "doctor/exam.h"
#include "driver/cuda.h"
#include "node/health.h"

#define REBOOT "look for Xid lines with `sudo dmesg`, then drain and reboot the machine"

/* True, with the check filled, if the probe did not get to its end. */
static bool broke_off(const struct wf_exam *exam, enum wf_ending ending, const char *step,
                      const char *fix, struct wf_check *check)
{
    if (ending == WF_NOT_RUN)
        wf_check_set(check, WF_UNSEEN, NULL, "cannot start a process");
    else if (ending == WF_FROZE)
        wf_check_set(check, WF_FAIL, fix, "%s gave no answer in %d s", step ? step : "the driver",
                     exam->options->timeout_s);
    else if (ending == WF_CRASHED)
        wf_check_set(check, WF_FAIL, fix, "%s crashed", step ? step : "the driver");
    return ending != WF_FINISHED;
}

static void report_nvml_error(int code, const char *subject, struct wf_check *check)
{
    switch (code) {
    case WF_NVML_ERROR_LIBRARY_NOT_FOUND:
        wf_check_set(check, WF_UNSEEN, NULL, "neither libnvidia-ml.so.1 nor nvidia-smi is here");
        break;
    case WF_NVML_ERROR_NO_PERMISSION:
    case WF_NVML_ERROR_NOT_FOUND:
    case WF_NVML_ERROR_OPERATING_SYSTEM:
    case WF_NVML_ERROR_DRIVER_NOT_LOADED: /* We know that it is, so its device files are hidden. */
        wf_check_set(check, WF_UNSEEN, NULL, "this process may not use the GPUs: code %d", code);
        break;
    case WF_NVML_ERROR_LIB_RM_VERSION_MISMATCH:
        wf_check_set(check, WF_FAIL, "reboot, to load the driver that is installed",
                     "the driver's libraries and its loaded module differ in version");
        break;
    case WF_NVML_ERROR_GPU_IS_LOST:
        wf_check_set(check, WF_FAIL, WF_POWER_CYCLE, "%s is lost", subject);
        break;
    case WF_NVML_ERROR_RESET_REQUIRED:
        wf_check_set(check, WF_FAIL, "end all GPU work, then run `sudo nvidia-smi -r`",
                     "%s needs a reset", subject);
        break;
    default:
        wf_check_set(check, WF_FAIL, REBOOT, "%s gives NVML's error %d", subject, code);
    }
}

void wf_check_nvml(const struct wf_exam *exam, struct wf_check *check)
{
    const struct wf_nvml_view *nvml = &exam->nvml;
    if (broke_off(exam, nvml->ending, nvml->step, REBOOT, check))
        return;
    if (nvml->error && !exam->survey.driver[0]) {
        wf_check_set(check, WF_SKIP, NULL, "no NVIDIA driver");
        return;
    }
    if (nvml->error) {
        report_nvml_error(nvml->error, "a GPU", check);
        return;
    }
    int answering = 0;
    for (int i = 0; i < nvml->count; i++) {
        char subject[16] = "";
        wf_text_append(subject, sizeof subject, "GPU %d", i);
        if (nvml->gpus[i].error)
            report_nvml_error(nvml->gpus[i].error, subject, check);
        if (check->verdict == WF_FAIL)
            return;
        answering += !nvml->gpus[i].error;
    }
    if (answering > 0)
        wf_check_set(check, WF_PASS, NULL, "GPUs that answer: %d", answering);
    else
        wf_check_set(check, WF_UNSEEN, NULL, "this process may use no GPU");
}

void wf_check_cuda(const struct wf_exam *exam, struct wf_check *check)
{
    const struct wf_cuda_view *cuda = &exam->cuda;
    bool driver = exam->survey.driver[0], down = exam->service.state == WF_MANAGER_DOWN;
    const char *fix = down ? exam->service.remedy.fix : NULL;
    enum wf_ending ending = exam->cuda_probe.ending;
    if (!cuda->started && ending == WF_FINISHED)
        ending = WF_CRASHED; /* The driver called exit. */
    if (!cuda->team && broke_off(exam, ending, cuda->step, fix ? fix : REBOOT, check))
        return;
    if (cuda->error.cause != WF_OK)
        wf_check_set(check, driver ? WF_FAIL : WF_WARN, fix ? fix : cuda->error.advice, "%s",
                     cuda->error.what);
    else if (cuda->count > 0)
        wf_check_set(check, WF_PASS, NULL, "CUDA %d.%d starts; GPUs: %d", cuda->version / 1000,
                     cuda->version % 1000 / 10, cuda->count);
    else if (!driver)
        wf_check_set(check, WF_SKIP, NULL, "no NVIDIA driver");
    else
        wf_check_set(check, WF_UNSEEN, NULL, "%s",
                     cuda->version ? "no GPU is visible to this process"
                                   : "libcuda.so.1 is not here");
}

/* The codes that a broken fabric is known to give. Others say more about this process. */
static bool blames_the_fabric(int code)
{
    return code == WF_CU_ERROR_INVALID_VALUE || code == WF_CU_ERROR_ILLEGAL_STATE ||
           code == WF_CU_ERROR_SYSTEM_NOT_READY || code == WF_CU_ERROR_UNKNOWN;
}

void wf_check_multicast(const struct wf_exam *exam, struct wf_check *check)
{
    const struct wf_cuda_view *cuda = &exam->cuda;
    const char *fix = wf_fabric_fix(exam);
    if (!cuda->team && cuda->count == 0 && wf_survey_needs_manager(&exam->survey))
        wf_check_set(check, WF_UNSEEN, NULL, "CUDA shows no GPU to try it on");
    else if (!cuda->team)
        wf_check_set(check, WF_SKIP, NULL, "needs two GPUs that offer multicast");
    else if (broke_off(exam, exam->cuda_probe.ending, cuda->step, fix, check))
        return;
    else if (cuda->multicast_code == WF_CU_SUCCESS)
        wf_check_set(check, WF_PASS, NULL, "an object was bound across %d GPUs", cuda->team);
    else if (blames_the_fabric(cuda->multicast_code) && strcmp(cuda->step, "cuMemCreate") != 0)
        wf_check_set(check, WF_FAIL, fix, "%s", cuda->multicast_error.what);
    else
        wf_check_set(check, WF_UNSEEN, NULL, "the trial could not be made: %s",
                     cuda->multicast_error.what);
}
