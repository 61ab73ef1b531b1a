/* info.c: `weft info`. */
#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "command.h"
#include "cpu/reduce.h"
#include "gpu/image.h"
#include "info_settings.h"
#include "networks.h"
#include "node/device.h"
#include "plan/fabric.h"
#include "preload.h"
#include "weft.h"

#define MAX_GPUS 64
#define TRANSPORTS (WF_PINNED_MEMORY + 1)

static const char help[] =
    "Usage: weft info [OPTION...]\n"
    "\n"
    "Shows Weft's version, this machine's devices, transports and networks, and every setting\n"
    "with its value and source. Names the NCCL_ and WEFT_ variables that are set but have no\n"
    "effect. Fails if a setting, the driver or the installation is broken.\n"
    "\n"
    "  -v, --verbose   also explain each setting\n"
    "      --json      print one JSON object\n"
    "  -h, --help      show this text\n";

static const struct option options[] = {
    { "verbose", no_argument, NULL, 'v' },
    { "json", no_argument, NULL, 'j' },
    { "help", no_argument, NULL, 'h' },
    { 0 },
};

struct survey {
    struct wf_settings settings; /* a bad one is unset */
    char library[PATH_MAX];
    int gpu_count;
    struct wf_gpu_facts gpus[MAX_GPUS];
    char problems[3][WF_ERROR_TEXT_BYTES]; /* of the plugin, the library and the driver */
    struct wf_network_fact networks[WF_MAX_NETWORKS];
    int network_count;
    int problem_count, bad_settings;
};

static enum wf_cause find_gpus(struct survey *survey, struct wf_error *err)
{
    int gpus;
    WF_TRY(wf_device_count(&survey->settings, &gpus, err));
    for (; survey->gpu_count < gpus && survey->gpu_count < MAX_GPUS; survey->gpu_count++)
        WF_TRY(wf_device_describe(survey->gpu_count, &survey->gpus[survey->gpu_count], err));
    return WF_OK;
}

static void take_survey(struct survey *survey)
{
    struct wf_error err;
    if (wf_environment_start(&err) != WF_OK)
        wf_error_text(&err, survey->problems[survey->problem_count++]);
    survey->bad_settings = wf_info_read_settings(&survey->settings);
    /* Before the driver is opened, since this forks. */
    if (survey->bad_settings == 0)
        survey->network_count = wf_networks_survey(&survey->settings, survey->networks);
    if (wf_preload_find(survey->library, &err) != WF_OK)
        wf_error_text(&err, survey->problems[survey->problem_count++]);
    if (find_gpus(survey, &err) != WF_OK)
        wf_error_text(&err, survey->problems[survey->problem_count++]);
}

static const char *simd_name(const struct survey *survey)
{
    int64_t limit = survey->settings.simd;
    enum wf_simd_choice simd =
        wf_reduce_simd(limit == WF_UNSET ? WF_SIMD_AUTO : (enum wf_simd_choice)limit);
    return simd == WF_SIMD_AVX512 ? "avx512" : simd == WF_SIMD_AVX2 ? "avx2" : "none";
}

/* Why communicators made here cannot use `medium`, or NULL if they can. */
static const char *obstacle(const struct survey *survey, enum wf_medium medium)
{
    if (medium == WF_HOST_MEMORY)
        return survey->gpu_count ? "needs WEFT_DEVICE=cpu, since there is a GPU" : NULL;
    if (survey->gpu_count == 0)
        return survey->settings.device == WF_DEVICE_CPU ? "WEFT_DEVICE=cpu" : "no GPU";
    if (!wf_gpu_has_kernels())
        return "this build has no kernels";
    if (medium == WF_PINNED_MEMORY)
        return NULL;
    for (int i = 0; i < survey->gpu_count; i++)
        if (!survey->gpus[i].shareable)
            return "a GPU cannot share its memory";
    return survey->settings.p2p_disable == 1 ? "WEFT_P2P_DISABLE=1" : NULL;
}

static void print_text(const struct survey *survey, bool verbose)
{
    printf("Weft       %s, with the interface of NCCL %d.%d.%d\n", WEFT_VERSION, NCCL_MAJOR,
           NCCL_MINOR, NCCL_PATCH);
    printf("Library    %s\n", survey->library);
    printf("Kernels    %s\n", wf_gpu_has_kernels() ? "built in" : "none (built without nvcc)");
    printf("SIMD       %s\n", simd_name(survey));
    if (wf_cu.version)
        printf("Driver     CUDA %d.%d\n", wf_cu.version / 1000, wf_cu.version % 1000 / 10);
    printf("Device     %s\n", survey->gpu_count ? "gpu" : "cpu");
    for (int i = 0; i < survey->gpu_count; i++) {
        const struct wf_gpu_facts *gpu = &survey->gpus[i];
        printf("GPU %-6d %s, sm_%d, %d multiprocessors, %.1f GiB\n", i, gpu->name,
               gpu->architecture, gpu->multiprocessors, (double)gpu->memory_bytes / WF_GIB);
    }
    for (enum wf_medium medium = 0; medium < TRANSPORTS; medium++) {
        const char *reason = obstacle(survey, medium);
        printf("Transport  %s: %s%s\n", wf_medium_name(medium), reason ? "no, " : "yes",
               reason ? reason : "");
    }
    for (int i = 0; i < survey->network_count; i++) {
        const struct wf_network_fact *fact = &survey->networks[i];
        printf("Network    %s: %s, %s\n", fact->name,
               !fact->usable     ? "no"
               : fact->automatic ? "yes"
                                 : "if WEFT_NET names it",
               fact->detail);
    }
    for (int i = 0; i < survey->problem_count; i++)
        printf("Error      %s\n", survey->problems[i]);
    wf_info_print_settings(verbose);
}

static void write_gpus(struct wf_json *json, const struct survey *survey)
{
    wf_json_array(json, "gpus");
    for (int i = 0; i < survey->gpu_count; i++) {
        const struct wf_gpu_facts *gpu = &survey->gpus[i];
        wf_json_object(json, NULL);
        wf_json_string(json, "name", gpu->name);
        wf_json_integer(json, "architecture", gpu->architecture);
        wf_json_integer(json, "multiprocessors", gpu->multiprocessors);
        wf_json_integer(json, "memory_bytes", (int64_t)gpu->memory_bytes);
        wf_json_bool(json, "shareable", gpu->shareable);
        wf_json_end(json);
    }
    wf_json_end(json);
}

static void write_transports(struct wf_json *json, const struct survey *survey)
{
    wf_json_array(json, "transports");
    for (enum wf_medium medium = 0; medium < TRANSPORTS; medium++) {
        wf_json_object(json, NULL);
        wf_json_string(json, "name", wf_medium_name(medium));
        wf_json_bool(json, "usable", !obstacle(survey, medium));
        wf_json_string(json, "reason", obstacle(survey, medium));
        wf_json_end(json);
    }
    wf_json_end(json);
}

static void write_networks(struct wf_json *json, const struct survey *survey)
{
    wf_json_array(json, "networks");
    for (int i = 0; i < survey->network_count; i++) {
        const struct wf_network_fact *fact = &survey->networks[i];
        wf_json_object(json, NULL);
        wf_json_string(json, "name", fact->name);
        wf_json_bool(json, "usable", fact->usable);
        wf_json_bool(json, "automatic", fact->automatic);
        wf_json_string(json, "detail", fact->detail);
        wf_json_end(json);
    }
    wf_json_end(json);
}

static void print_json(const struct survey *survey)
{
    struct wf_json json = { .file = stdout };
    wf_json_object(&json, NULL);
    wf_json_string(&json, "version", WEFT_VERSION);
    wf_json_integer(&json, "nccl_version", NCCL_VERSION_CODE);
    wf_json_string(&json, "library", survey->library);
    wf_json_bool(&json, "kernels", wf_gpu_has_kernels());
    wf_json_string(&json, "simd", simd_name(survey));
    if (wf_cu.version)
        wf_json_integer(&json, "driver_version", wf_cu.version);
    else
        wf_json_null(&json, "driver_version");
    wf_json_string(&json, "device", survey->gpu_count ? "gpu" : "cpu");
    write_gpus(&json, survey);
    write_transports(&json, survey);
    write_networks(&json, survey);
    wf_info_write_settings(&json);
    wf_json_array(&json, "errors");
    for (int i = 0; i < survey->problem_count; i++)
        wf_json_string(&json, NULL, survey->problems[i]);
    wf_json_end(&json);
    wf_json_end(&json);
}

int wf_info_main(int argc, char **argv)
{
    bool json = false, verbose = false;
    struct wf_error err;
    for (int option; (option = wf_option_next(argc, argv, "+:vh", options, &err)) != -1;) {
        if (option == '?')
            return wf_command_misused("info", &err);
        if (option == 'h') {
            fputs(help, stdout);
            return wf_command_finish(0);
        }
        json |= option == 'j';
        verbose |= option == 'v';
    }
    if (wf_option_end(argc, argv, &err) != WF_OK)
        return wf_command_misused("info", &err);
    struct survey survey = { 0 };
    take_survey(&survey);
    if (json)
        print_json(&survey);
    else
        print_text(&survey, verbose);
    return wf_command_finish(survey.problem_count || survey.bad_settings ? WF_EXIT_FAILED : 0);
}
