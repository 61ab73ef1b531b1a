/* net/plugin_calls.c: the calls that differ between the versions of a plugin. */
#include "net/plugin_calls.h"

#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "net/nics.h"

/* A member that has the same type in all versions. */
#define MEMBER(plugin, member)                                \
    ((plugin)->version == 8    ? &(plugin)->table.v8->member  \
     : (plugin)->version == 9  ? &(plugin)->table.v9->member  \
     : (plugin)->version == 10 ? &(plugin)->table.v10->member \
                               : &(plugin)->table.v11->member)

#define HAS_OWN_CALLS(table)                                                    \
    ((table)->init && (table)->count && (table)->describe && (table)->listen && \
     (table)->connect && (table)->send && (table)->receive)

static int ignore_event(void **event, int type, void *parent, int64_t id, void *details)
{
    (void)event, (void)type, (void)parent, (void)id, (void)details;
    return 0;
}

const char *wf_plugin_name(const struct wf_plugin *plugin)
{
    const char *name = *MEMBER(plugin, name);
    return name ? name : "without a name";
}

enum wf_cause wf_plugin_check(const struct wf_plugin *plugin, const char *call, int result,
                              struct wf_error *err)
{
    return wf_plugin_result(wf_plugin_name(plugin), call, result, WF_PLUGIN_ADVICE, err);
}

static bool is_whole(const struct wf_plugin *plugin)
{
    const struct wf_plugin_middle *middle = plugin->middle;
    const struct wf_plugin_end *end = plugin->end;
    return (plugin->version == 8    ? HAS_OWN_CALLS(plugin->table.v8)
            : plugin->version == 9  ? HAS_OWN_CALLS(plugin->table.v9)
            : plugin->version == 10 ? HAS_OWN_CALLS(plugin->table.v10)
                                    : HAS_OWN_CALLS(plugin->table.v11)) &&
           middle->accept && middle->register_memory && middle->deregister_memory && end->test &&
           end->close_sender && end->close_receiver && end->close_listener;
}

/* Before version 11, a plugin is initialised once in a process, even if that fails. */
static enum wf_cause init_once(const struct wf_plugin *plugin, struct wf_error *err)
{
    static WF_ARRAY(struct outcome {
        const void *table;
        struct wf_error error;
    }) outcomes;
    size_t at = 0;
    while (at < outcomes.count && outcomes.items[at].table != plugin->table.any)
        at++;
    if (at == outcomes.count) {
        if (!WF_ARRAY_RESERVE(outcomes, 1))
            return wf_fail_memory(err, "the list of plugins");
        int result = plugin->version == 8   ? plugin->table.v8->init(wf_plugin_log)
                     : plugin->version == 9 ? plugin->table.v9->init(wf_plugin_log)
                                            : plugin->table.v10->init(wf_plugin_log, ignore_event);
        outcomes.items[outcomes.count++] = (struct outcome){ .table = plugin->table.any };
        wf_plugin_check(plugin, "init", result, &outcomes.items[at].error);
    }
    *err = outcomes.items[at].error;
    return err->cause;
}

static int describe(const struct wf_plugin *plugin, int nic, struct wf_plugin_nic *out)
{
    *out = (struct wf_plugin_nic){ 0 };
    if (plugin->version > 8)
        return (plugin->version == 9    ? plugin->table.v9->describe
                : plugin->version == 10 ? plugin->table.v10->describe
                                        : plugin->table.v11->describe)(nic, out);
    struct wf_plugin_nic_v8 old = { 0 };
    int result = plugin->table.v8->describe(nic, &old);
    *out = (struct wf_plugin_nic){ .name = old.name,
                                   .pci_path = old.pci_path,
                                   .pointer_kinds = old.pointer_kinds,
                                   .offload = old.offload };
    return result;
}

static size_t max_message_bytes(const struct wf_plugin_nic *nic)
{
    return nic->max_message_bytes ? nic->max_message_bytes : INT32_MAX;
}

static enum wf_cause choose_nic(struct wf_plugin *plugin, const struct wf_net_request *request,
                                struct wf_error *err)
{
    int count = 0, numbers[WF_MAX_NICS];
    struct wf_nics usable = { 0 };
    struct wf_plugin_nic nic;
    WF_TRY(wf_plugin_check(plugin, "devices", (*MEMBER(plugin, count))(&count), err));
    for (int number = 0; number < count && usable.count < WF_MAX_NICS; number++) {
        WF_TRY(wf_plugin_check(plugin, "getProperties", describe(plugin, number, &nic), err));
        if (!(nic.pointer_kinds & WF_PLUGIN_HOST_MEMORY) || nic.offload ||
            max_message_bytes(&nic) < WF_KIB)
            continue;
        const char *last = nic.pci_path ? strrchr(nic.pci_path, '/') : NULL;
        snprintf(usable.pci_names[usable.count], WF_PCI_NAME_BYTES, "%s", last ? last + 1 : "");
        numbers[usable.count++] = number;
    }
    if (usable.count == 0)
        return wf_fail(err, WF_SYSTEM, WF_THIS_RANK, WF_PLUGIN_ADVICE,
                       "the plugin %.64s has no device%s", wf_plugin_name(plugin),
                       count > 0 ? " that delivers into host memory" : "");
    int chosen = wf_nics_choose(&usable, request);
    plugin->nic = numbers[chosen];
    memcpy(plugin->nic_pci_name, usable.pci_names[chosen], WF_PCI_NAME_BYTES);
    WF_TRY(wf_plugin_check(plugin, "getProperties", describe(plugin, plugin->nic, &nic), err));
    snprintf(plugin->nic_name, sizeof plugin->nic_name, "%s", nic.name ? nic.name : "?");
    plugin->max_message_bytes = max_message_bytes(&nic);
    plugin->pointer_kinds = nic.pointer_kinds;
    if (!plugin->middle->register_dma_buf)
        plugin->pointer_kinds &= ~WF_PLUGIN_DMA_BUF;
    plugin->needs_flush = nic.needs_flush;
    return WF_OK;
}

enum wf_cause wf_plugin_start(struct wf_plugin *plugin, const struct wf_net_request *request,
                              struct wf_error *err)
{
    plugin->middle = MEMBER(plugin, middle);
    plugin->end = MEMBER(plugin, end);
    plugin->config.traffic_class = WF_PLUGIN_ANY_TRAFFIC_CLASS;
    if (!is_whole(plugin))
        return wf_fail(err, WF_SYSTEM, WF_THIS_RANK, WF_PLUGIN_ADVICE,
                       "the plugin %.64s lacks a function", wf_plugin_name(plugin));
    uint64_t id = wf_session_member(request->session, 0)->address.label;
    WF_TRY(plugin->version < 11
               ? init_once(plugin, err)
               : wf_plugin_check(plugin, "init",
                                 plugin->table.v11->init(&plugin->context, id, &plugin->config,
                                                         wf_plugin_log, ignore_event),
                                 err));
    enum wf_cause cause = choose_nic(plugin, request, err);
    if (cause != WF_OK)
        wf_plugin_stop(plugin);
    return cause;
}

void wf_plugin_stop(struct wf_plugin *plugin)
{
    if (plugin->version == 11 && plugin->table.v11->finalize)
        plugin->table.v11->finalize(plugin->context);
}

int wf_plugin_listen(struct wf_plugin *plugin, void *handle, void **listener)
{
    if (plugin->version == 11)
        return plugin->table.v11->listen(plugin->context, plugin->nic, handle, listener);
    return (plugin->version == 8   ? plugin->table.v8->listen
            : plugin->version == 9 ? plugin->table.v9->listen
                                   : plugin->table.v10->listen)(plugin->nic, handle, listener);
}

int wf_plugin_connect(struct wf_plugin *plugin, void *handle, void **sender)
{
    void *unused = NULL;
    switch (plugin->version) {
    case 8:
        return plugin->table.v8->connect(plugin->nic, handle, sender, &unused);
    case 9:
        return plugin->table.v9->connect(plugin->nic, handle, sender, &unused);
    case 10:
        return plugin->table.v10->connect(plugin->nic, &plugin->config, handle, sender, &unused);
    default:
        return plugin->table.v11->connect(plugin->context, plugin->nic, handle, sender, &unused);
    }
}

int wf_plugin_send(const struct wf_plugin *plugin, void *sender, void *data, size_t bytes,
                   void *region, void **request)
{
    *request = NULL;
    if (plugin->version == 8)
        return plugin->table.v8->send(sender, data, (int)bytes, 0, region, request);
    if (plugin->version == 9)
        return plugin->table.v9->send(sender, data, bytes, 0, region, request);
    return (plugin->version == 10 ? plugin->table.v10->send : plugin->table.v11->send)(
        sender, data, bytes, 0, region, NULL, request);
}

int wf_plugin_receive(const struct wf_plugin *plugin, void *receiver, void *data, size_t bytes,
                      void *region, void **request)
{
    int tag = 0;
    void *event = NULL;
    *request = NULL; /* Another value would say that nobody needs the completion. */
    if (plugin->version == 8)
        return plugin->table.v8->receive(receiver, 1, &data, &(int){ (int)bytes }, &tag, &region,
                                         request);
    if (plugin->version == 9)
        return plugin->table.v9->receive(receiver, 1, &data, &bytes, &tag, &region, request);
    return (plugin->version == 10 ? plugin->table.v10->receive : plugin->table.v11->receive)(
        receiver, 1, &data, &bytes, &tag, &region, &event, request);
}
