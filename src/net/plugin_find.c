/* net/plugin_find.c: from the names in NCCL_NET_PLUGIN to a plugin that works. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "net/foreign.h"
#include "net/plugin_calls.h"

#define USUAL_FILE "libnccl-net.so"

/* It is never unloaded: its threads and exit handlers are not ours to end. */
#define LOAD_FLAGS (RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE)

/* Sets *absent if no such file exists, as opposed to one that cannot be loaded. */
static void *load_file(const char *file, bool *absent, struct wf_error *err)
{
    void *library = dlopen(file, LOAD_FLAGS);
    if (library)
        return library;
    const char *why = dlerror();
    *absent = !strncmp(why, file, strlen(file)) && strstr(why, strerror(ENOENT));
    wf_fail(err, WF_SYSTEM, WF_THIS_RANK, "check NCCL_NET_PLUGIN and LD_LIBRARY_PATH",
            "cannot load the plugin %s: %s", file, why);
    return NULL;
}

static void *load(const char *name, bool *absent, struct wf_error *err)
{
    if (!strcasecmp(name, "STATIC_PLUGIN"))
        return dlopen(NULL, RTLD_NOW);
    void *library = load_file(name, absent, err);
    if (library || !*absent || strchr(name, '/') ||
        (!strncmp(name, "lib", 3) && strstr(name, ".so")))
        return library;
    char file[sizeof((struct wf_settings *)0)->net_plugin + sizeof USUAL_FILE];
    snprintf(file, sizeof file, "libnccl-net-%s.so", name);
    return load_file(file, absent, err);
}

static enum wf_cause find_table(struct wf_plugin *out, void *library, const char *name,
                                struct wf_error *err)
{
    for (int version = WF_NEWEST_PLUGIN; version >= WF_OLDEST_PLUGIN; version--) {
        char symbol[32];
        snprintf(symbol, sizeof symbol, "ncclNetPlugin_v%d", version);
        *out = (struct wf_plugin){ .version = version, .table.any = dlsym(library, symbol) };
        if (out->table.any)
            return WF_OK;
    }
    return wf_fail(err, WF_SYSTEM, WF_THIS_RANK, "use a release of it for NCCL 2.20 to 2.28",
                   "the plugin %s has none of ncclNetPlugin_v%d to v%d", name, WF_OLDEST_PLUGIN,
                   WF_NEWEST_PLUGIN);
}

/* Some plugins only know their name once they have been initialised. */
static enum wf_cause try_name(struct wf_plugin *out, const struct wf_net_request *request,
                              const char *name, bool *absent, struct wf_error *err)
{
    void *library = load(name, absent, err);
    *absent &= !library;
    if (!*absent)
        WF_TRY(wf_foreign_check_room("a network plugin", err));
    if (!library)
        return WF_SYSTEM;
    WF_TRY(find_table(out, library, name, err));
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
    snprintf(list, sizeof list, "%s", *setting ? setting : USUAL_FILE);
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
