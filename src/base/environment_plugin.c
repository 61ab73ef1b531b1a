/* base/environment_plugin.c: the plugin that answers in place of the environment. */
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/environment_abi.h"
#include "base/environment_parts.h"
#include "base/log.h"

#define ADVICE "NCCL_ENV_PLUGIN=none does without it"

static const struct wf_plugin_kind kind = {
    .word = "env",
    .variable = "NCCL_ENV_PLUGIN",
    .symbol = "ncclEnvPlugin_v",
    .oldest = 1,
    .newest = 2,
    .releases = "2.28 to 2.32",
};

static const struct wf_env_plugin_table *plugin; /* from its init to its end */
static char place[80];
static WF_ARRAY(char *) answers; /* each text once, since a plugin's own may not last */

static const char *keep(const char *text)
{
    for (size_t i = 0; i < answers.count; i++)
        if (strcmp(answers.items[i], text) == 0)
            return answers.items[i];
    char *copy = WF_ARRAY_RESERVE(answers, 1) ? strdup(text) : NULL;
    return copy ? answers.items[answers.count++] = copy : text;
}

struct wf_variable wf_env_plugin_get(const char *name)
{
    if (!plugin)
        return wf_files_get(name);
    const char *text = plugin->get(name);
    struct wf_variable own = wf_files_get(name);
    if (text && own.text && strcmp(text, own.text) == 0)
        return own;
    return (struct wf_variable){ text ? keep(text) : NULL, WF_FROM_PLUGIN, place };
}

static enum wf_cause init(const struct wf_plugin_file *file, const char *name, struct wf_error *err)
{
    static const enum wf_cause causes[] = { WF_OK,       WF_CUDA,  WF_SYSTEM, WF_INTERNAL,
                                            WF_ARGUMENT, WF_USAGE, WF_REMOTE };
    const struct wf_env_plugin_table *table = file->table;
    wf_log_hold(true);
    int result =
        file->version == 1
            ? table->init.v1(WF_NCCL_MAJOR, WF_NCCL_MINOR, WF_NCCL_PATCH, "")
            : table->init.v2(WF_NCCL_MAJOR, WF_NCCL_MINOR, WF_NCCL_PATCH, "", wf_plugin_log);
    wf_log_hold(false);
    if (wf_plugin_result(name, "init", result, ADVICE, err) == WF_OK)
        return WF_OK;
    wf_log_drop_held(); /* The error has its words. */
    if ((size_t)result < WF_LENGTH(causes))
        err->cause = causes[result];
    return err->cause;
}

enum wf_cause wf_env_plugin_start(const char *name, struct wf_environment_facts *facts,
                                  struct wf_error *err)
{
    struct wf_plugin_file file;
    struct wf_error why;
    enum wf_cause cause = wf_plugin_load(&file, &kind, name, &why);
    const struct wf_env_plugin_table *table = file.table;
    if (table && (!table->init.v1 || !table->get))
        cause = wf_fail(&why, WF_SYSTEM, WF_THIS_RANK, "tell its maker",
                        "the plugin %s lacks init or getEnv", file.name);
    if (cause != WF_OK)
        wf_environment_warn(facts, "going on without an environment plugin: %s; %s", why.what,
                            why.advice);
    if (cause != WF_OK || !table)
        return WF_OK;
    WF_TRY(init(&file, table->name ? table->name : file.name, err));
    name = table->name ? table->name : file.name; /* Its init may have set it. */
    snprintf(place, sizeof place, "plugin %.64s", name);
    snprintf(facts->plugin, sizeof facts->plugin, "%.64s (v%d, %s)", name, file.version, file.name);
    plugin = table;
    return WF_OK;
}

void wf_env_plugin_stop(void)
{
    if (plugin && plugin->finalize)
        plugin->finalize();
    plugin = NULL;
}
