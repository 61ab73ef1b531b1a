/* observe/plugins.c: the search for a plugin, made once so that it complains once. */
#include "observe/plugins.h"

#include <stdio.h>
#include <string.h>

#include "base/lock.h"
#include "base/log.h"
#include "base/types.h"

WF_DEFINE_LOCK(search_lock)

/* Most network plugins have none, and their other faults are for the network to report. */
static bool find_beside_network(struct wf_plugin_search *search, const struct wf_settings *settings)
{
    struct wf_plugin_kind kind = search->kind;
    struct wf_error ignored;
    char list[sizeof settings->net_plugin], *rest = list;
    kind.word = "net";
    snprintf(list, sizeof list, "%s", settings->net_plugin);
    for (const char *name; (name = strsep(&rest, ","));)
        if ((*name || !*settings->net_plugin) &&
            wf_plugin_load(&search->file, &kind, name, &ignored) == WF_OK && search->file.table)
            return true;
    return false;
}

static void look(struct wf_plugin_search *search, const struct wf_subject *subject)
{
    struct wf_error err;
    enum wf_cause cause = wf_plugin_load(&search->file, &search->kind, search->name, &err);
    bool stands_in = search->file.absent && find_beside_network(search, subject->settings);
    if (cause != WF_OK)
        wf_log(WF_LOG_ALWAYS, subject->rank, "going on %s %s%s%s, because %s; %s",
               stands_in ? "with the" : "without a", search->kind.word, stands_in ? " of " : "",
               stands_in ? search->file.name : "", err.what, err.advice);
}

struct wf_plugin_file wf_plugin_search(struct wf_plugin_search *search, const char *name,
                                       const struct wf_subject *subject)
{
    pthread_mutex_lock(&search_lock);
    if (!search->done || strcmp(search->name, name) != 0) {
        snprintf(search->name, sizeof search->name, "%s", name);
        look(search, subject);
        search->done = true;
    }
    struct wf_plugin_file file = search->file;
    pthread_mutex_unlock(&search_lock);
    return file;
}

int wf_nccl_function(unsigned kind)
{
    static const uint8_t numbers[WF_KIND_COUNT] = {
        [WF_BROADCAST] = 0,  [WF_REDUCE] = 1,  [WF_ALL_GATHER] = 2, [WF_REDUCE_SCATTER] = 3,
        [WF_ALL_REDUCE] = 4, [WF_SEND] = 6,    [WF_RECV] = 7,       [WF_ALL_TO_ALL] = 8,
        [WF_SCATTER] = 9,    [WF_GATHER] = 10,
    };
    return numbers[kind];
}
