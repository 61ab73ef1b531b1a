/* net/plugin_calls.h: one communicator's use of a network plugin, whatever its version. */
#pragma once
#include "net/net.h"
#include "net/plugin_abi.h"
#include "node/survey.h"

#define WF_OLDEST_PLUGIN 8
#define WF_NEWEST_PLUGIN 11

#define WF_PLUGIN_ADVICE \
    "NCCL_DEBUG=INFO shows what the plugin says, and NCCL_NET_PLUGIN=none does without it"

struct wf_plugin {
    int version;
    union {
        const void *any;
        const struct wf_plugin_v8 *v8;
        const struct wf_plugin_v9 *v9;
        const struct wf_plugin_v10 *v10;
        const struct wf_plugin_v11 *v11;
    } table;

    /* From wf_plugin_start on. */
    const struct wf_plugin_middle *middle;
    const struct wf_plugin_end *end;
    struct wf_plugin_config config;
    void *context;
    int nic;
    char nic_name[32], nic_pci_name[WF_PCI_NAME_BYTES];
    int pointer_kinds;
    bool needs_flush; /* whatever the GPU says */
    size_t max_message_bytes;
};

/* Loads and starts the first plugin that the settings name and that works. With WF_OK it leaves
 * out->version 0 if none was named and there is none. Only within wf_foreign_enter. */
enum wf_cause wf_plugin_find(struct wf_plugin *out, const struct wf_net_request *request,
                             struct wf_error *err);

/* For one whose version and table are set. Initialises it and chooses a NIC. */
enum wf_cause wf_plugin_start(struct wf_plugin *plugin, const struct wf_net_request *request,
                              struct wf_error *err);
void wf_plugin_stop(struct wf_plugin *plugin);

/* That of its network. */
const char *wf_plugin_name(const struct wf_plugin *plugin);

/* WF_OK if `result`, which `call` just returned on this thread, is success. The error has the
 * plugin's own words. */
enum wf_cause wf_plugin_check(const struct wf_plugin *plugin, const char *call, int result,
                              struct wf_error *err);

/* These return the plugin's results. After success, the last three leave NULL for "try again". */
int wf_plugin_listen(struct wf_plugin *plugin, void *handle, void **listener);
int wf_plugin_connect(struct wf_plugin *plugin, void *handle, void **sender);
int wf_plugin_send(const struct wf_plugin *plugin, void *sender, void *data, size_t bytes,
                   void *region, void **request);
int wf_plugin_receive(const struct wf_plugin *plugin, void *receiver, void *data, size_t bytes,
                      void *region, void **request);
