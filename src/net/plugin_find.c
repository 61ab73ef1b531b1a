/* net/plugin_find.c: from the names in NCCL_NET_PLUGIN to a plugin that works. */
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "net/foreign.h"
#include "net/plugin_calls.h"

static const struct wf_plugin_kind kind = {
    .word = "net",
    .variable = "NCCL_NET_PLUGIN",
    .symbol = "ncclNetPlugin_v",
    .oldest = WF_OLDEST_PLUGIN,
    .newest = WF_NEWEST_PLUGIN,
    .releases = "2.20 to 2.28",
};

/* Some plugins only know their name once they have been initialised. */
static enum wf_cause try_name(struct wf_plugin *out, const struct wf_net_request *request,
                              const char *name, bool *absent, struct wf_error *err)
{
    struct wf_plugin_file file;
    enum wf_cause cause = wf_plugin_load(&file, &kind, name, err);
    *absent = file.absent;
    if (!*absent)
        WF_TRY(wf_foreign_check_room("a network plugin", err));
    WF_TRY(cause);
    *out = (struct wf_plugin){ .version = file.version, .table.any = file.table };
    WF_TRY(wf_plugin_start(out, request, err));
    const char *network = request->settings->net;
    if (!strcasecmp(network, "auto") || !strcasecmp(network, "plugin") ||
        !strcasecmp(network, wf_plugin_name(out)))
        return WF_OK;
    wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, "see `weft info` for the choices",
            "WEFT_NET or NCCL_NET is \"%s\", which names no network; that of the plugin %s is "
            "\"%.64s\"",
            network, name, wf_plugin_name(out));
    wf_plugin_stop(out);
    return WF_ARGUMENT;
}

enum wf_cause wf_plugin_find(struct wf_plugin *out, const struct wf_net_request *request,
                             struct wf_error *err)
{
    const char *setting = request->settings->net_plugin;
    char list[sizeof request->settings->net_plugin], *rest = list;
    snprintf(list, sizeof list, "%s", *setting ? setting : "libnccl-net.so");
    enum wf_cause cause = WF_OK;
    for (const char *name; (name = strsep(&rest, ","));) {
        bool absent = false;
        if (!*name || !strcasecmp(name, "none"))
            continue;
        if (cause != WF_OK)
            wf_log(WF_LOG_WARN, request->rank, "%s; trying %s", err->what, name);
        if ((cause = try_name(out, request, name, &absent, err)) == WF_OK)
            return WF_OK;
        if (absent && !*setting)
            cause = WF_OK;
    }
    out->version = 0;
    return cause;
}
