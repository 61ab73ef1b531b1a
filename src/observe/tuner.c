/* observe/tuner.c: asking a tuner plugin of any version. */
#include "observe/tuner.h"

#include <string.h>

#include "base/log.h"
#include "observe/plugins.h"

/* How many calls a group has, and whether their buffers are registered, may differ between ranks.
 * A tuner that went by either would disagree with itself. */
#define CALLS_IN_GROUP 1
#define REGISTERED 0

static const char advice[] = "mend the tuner, or set NCCL_TUNER_PLUGIN=none";

/* The name, the last function and the size are the same in all versions. */
static const char *name_of(const struct wf_tuner *tuner)
{
    return tuner->table.v5.name ? tuner->table.v5.name : "(unnamed)";
}

enum wf_cause wf_tuner_open(struct wf_tuner *tuner, const struct wf_subject *subject,
                            struct wf_error *err)
{
    static struct wf_plugin_search search = {
        .kind = { "tuner", "NCCL_TUNER_PLUGIN", "ncclTunerPlugin_v", 2, 5, "2.21 to 2.28" }
    };
    struct wf_plugin_file file =
        wf_plugin_search(&search, subject->settings->tuner_plugin, subject);
    if (!file.table)
        return WF_OK;
    memcpy(&tuner->table, file.table, sizeof tuner->table);
    tuner->rank = subject->rank;
    tuner->domains = (struct wf_tuner_domains){ subject->hosts, subject->least_on_a_host,
                                                subject->most_on_a_host };
    size_t ranks = (size_t)subject->ranks, hosts = (size_t)subject->hosts;
    int result = file.version == 5
                     ? tuner->table.v5.init(&tuner->context, subject->id, ranks, hosts,
                                            wf_plugin_log, &tuner->domains, &tuner->constants)
                     : tuner->table.v4.init(ranks, hosts, wf_plugin_log, &tuner->context);
    WF_TRY(wf_plugin_result(name_of(tuner), "init", result, advice, err));
    tuner->version = file.version;
    wf_log(WF_LOG_INFO, subject->rank, "TUNER/Plugin: Using %.64s (v%d) from %s", name_of(tuner),
           file.version, file.name);
    return WF_OK;
}

void wf_tuner_close(struct wf_tuner *tuner)
{
    if (tuner->version)
        tuner->table.v5.finalize(tuner->context);
    tuner->version = 0;
}

/* It names a cell, where later versions edit the costs. */
static int ask_version_2(const struct wf_tuner *tuner, int function, size_t bytes,
                         struct wf_cost_table *costs, int *channels)
{
    int algorithm = -1, protocol = -1;
    int result = tuner->table.v2.advise(tuner->context, function, bytes, 0, 0, CALLS_IN_GROUP,
                                        &algorithm, &protocol, channels);
    if ((unsigned)algorithm < WF_NCCL_ALGORITHMS && (unsigned)protocol < WF_NCCL_PROTOCOLS)
        costs->us[algorithm][protocol] = 0;
    return result;
}

static int ask(const struct wf_tuner *tuner, struct wf_cost_table *costs, int *channels)
{
    const struct wf_signature *call = &tuner->menu.call;
    int function = wf_nccl_function(call->kind), ranks = (int)tuner->fabric->layout.ranks;
    size_t bytes = wf_largest_buffer_bytes(call, ranks);
    if (tuner->version == 2)
        return ask_version_2(tuner, function, bytes, costs, channels);
    if (tuner->version == 3)
        return tuner->table.v3.advise(tuner->context, function, bytes, CALLS_IN_GROUP,
                                      (float **)costs, WF_NCCL_ALGORITHMS, WF_NCCL_PROTOCOLS,
                                      channels);
    return tuner->table.v5.advise(tuner->context, function, bytes, CALLS_IN_GROUP, (float **)costs,
                                  WF_NCCL_ALGORITHMS, WF_NCCL_PROTOCOLS, REGISTERED, channels);
}

/* Leaves *cell and *channels alone if the plugin fails. */
static void consult(struct wf_tuner *tuner, struct wf_cell *cell, int *channels)
{
    struct wf_cost_table costs = tuner->menu.costs;
    struct wf_error err;
    int wanted = 0, result = ask(tuner, &costs, &wanted);
    if (wf_plugin_result(name_of(tuner), "getCollInfo", result, advice, &err) == WF_OK) {
        *cell = wf_menu_pick(&tuner->menu, &costs);
        *channels = wanted;
    } else if (!tuner->has_failed) {
        tuner->has_failed = true;
        wf_log(WF_LOG_ALWAYS, tuner->rank, "choosing without the tuner where it fails: %s; %s",
               err.what, err.advice);
    }
}

struct wf_advice wf_tuner_choose(struct wf_tuner *tuner, const struct wf_signature *call)
{
    struct wf_menu *menu = &tuner->menu;
    struct wf_header wanted = wf_header_make(call), listed = wf_header_make(&menu->call);
    if (!wf_headers_agree(&wanted, &listed))
        wf_menu_make(menu, tuner->fabric, tuner->hierarchy, &tuner->bans, call);
    struct wf_cell cell = menu->cheapest;
    int channels = 0;
    bool alone = tuner->fabric->layout.ranks == 1;
    if (tuner->version && call->kind < WF_TUNED_KINDS && !alone)
        consult(tuner, &cell, &channels);
    return (struct wf_advice){ alone ? 0 : wf_menu_order(menu, cell, channels),
                               wf_menu_method(menu, cell), cell };
}
