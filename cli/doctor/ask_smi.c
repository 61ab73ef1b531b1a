/* doctor/ask_smi.c: asking nvidia-smi, where the program is in reach and its library is not. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "doctor/gpus.h"

#define SMI "nvidia-smi"
#define BAD_ARGUMENT 2 /* an older release does not know the question */

enum { FABRIC, LINKS, USERS, QUESTIONS };

static const char *const questions[QUESTIONS][4] = {
    [FABRIC] = { SMI, "--query-gpu=fabric.state,fabric.status", "--format=csv,noheader" },
    [LINKS] = { SMI, "nvlink", "-s" },
    [USERS] = { SMI, "--query-compute-apps=pid", "--format=csv,noheader" },
};

static void read_fabric(struct wf_nvml_view *view, char *text)
{
    for (char *line; view->count < WF_SURVEY_GPUS && (line = strtok_r(text, "\n", &text));) {
        if (!strchr(line, ',') || strncmp(line, "fabric.", 7) == 0)
            continue;
        struct wf_nvml_registration *gpu = &view->gpus[view->count++].fabric.registration;
        gpu->state = strstr(line, "Completed")     ? WF_NVML_GPU_FABRIC_STATE_COMPLETED
                     : strstr(line, "In Progress") ? WF_NVML_GPU_FABRIC_STATE_IN_PROGRESS
                     : strstr(line, "Not Started") ? WF_NVML_GPU_FABRIC_STATE_NOT_STARTED
                                                   : WF_NVML_GPU_FABRIC_STATE_NOT_SUPPORTED;
        gpu->status = strstr(line, "Success") ? WF_NVML_SUCCESS : WF_NVML_ERROR_UNKNOWN;
    }
}

static void read_links(struct wf_nvml_view *view, char *text)
{
    struct wf_gpu_state *gpu = NULL;
    for (char *line; (line = strtok_r(text, "\n", &text));) {
        if (strncmp(line, "GPU ", 4) == 0) {
            unsigned long index = strtoul(line + 4, NULL, 10);
            gpu = index < WF_SURVEY_GPUS ? &view->gpus[index] : NULL;
            if (gpu && (int)index >= view->count)
                view->count = (int)index + 1;
        } else if (gpu && strstr(line, "all links are inActive")) {
            gpu->links = 1; /* It does not say how many. */
        } else if (gpu && strncmp(line + strspn(line, " \t"), "Link ", 5) == 0) {
            gpu->links++;
            gpu->links_up += strstr(line, "<inactive>") == NULL;
        }
    }
}

static int count_users(char *text)
{
    int users = 0;
    for (char *line; (line = strtok_r(text, "\n", &text));)
        users += isdigit((unsigned char)line[strspn(line, " ")]) != 0;
    return users;
}

void wf_smi_ask(struct wf_nvml_view *view, uint64_t limit_ms)
{
    struct wf_program runs[QUESTIONS];
    bool answered[QUESTIONS];
    for (int i = 0; i < QUESTIONS; i++)
        wf_program_start(&runs[i], questions[i], limit_ms);
    for (int i = 0; i < QUESTIONS; i++)
        answered[i] = wf_program_finish(&runs[i]);
    const struct wf_probe *first = &runs[FABRIC].probe;
    if (first->ending != WF_NOT_RUN) {
        view->step = SMI;
        view->error = first->status == BAD_ARGUMENT ? 0 : first->status; /* NVML's codes */
    }
    if (answered[FABRIC])
        read_fabric(view, runs[FABRIC].text);
    if (answered[LINKS])
        read_links(view, runs[LINKS].text);
    if (answered[USERS])
        view->users = count_users(runs[USERS].text);
    for (int i = 0; i < QUESTIONS; i++) {
        if (runs[i].probe.ending > WF_FINISHED)
            view->ending = runs[i].probe.ending;
        wf_program_free(&runs[i]);
    }
}
