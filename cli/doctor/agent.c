/* doctor/agent.c: carrying out the orders that come through ssh or from rank 0. */
#include "doctor/agent.h"

#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/text.h"
#include "command.h"
#include "doctor/exam.h"
#include "doctor/message.h"
#include "doctor/traffic.h"
#include "doctor/trial.h"
#include "preload.h"
#include "weft.h"

#define IDLE_MS (3600 * 1000) /* The user may be thinking about a repair. */

struct agent {
    struct wf_exam_options options;
    char root[PATH_MAX], interfaces[256];
    struct wf_listener listener;
    struct wf_probe server, rank;
    struct wf_trial trial;
};

struct lookups {
    size_t count;
    struct wf_lookup all[1 + WF_MAX_PEERS]; /* our own name, then the peers' */
};

static void write_report(const struct wf_report *report, struct wf_json *answer)
{
    wf_json_string(answer, "driver", report->driver);
    wf_json_integer(answer, "repairable", report->repairable);
    wf_report_write_checks(report, answer);
}

static void take_options(struct agent *agent, const struct wf_json_value *order)
{
    snprintf(agent->root, sizeof agent->root, "%s", wf_json_text(order, "root"));
    snprintf(agent->interfaces, sizeof agent->interfaces, "%s", wf_json_text(order, "interfaces"));
    agent->options.timeout_s = wf_message_number(order, "timeout", INT_MAX);
    agent->options.fix = wf_message_number(order, "fix", 1);
}

static void listen_for_peers(struct agent *agent, const struct wf_json_value *order,
                             struct wf_json *answer)
{
    struct wf_listener *listener = &agent->listener;
    struct wf_interface interface;
    struct wf_error err;
    const char *secret = wf_json_text(order, "secret");
    if (strlen(secret) != WF_SECRET_BYTES || agent->server.shared) {
        wf_json_string(answer, "error", "the order to listen is malformed");
        return;
    }
    if (wf_interface_choose(&interface, agent->interfaces, &err) != WF_OK ||
        wf_listener_open(listener, interface.address, wf_message_number(order, "first", UINT16_MAX),
                         wf_message_number(order, "last", UINT16_MAX), &err) != WF_OK) {
        wf_json_string(answer, "error", err.what);
        return;
    }
    memcpy(listener->secret, secret, WF_SECRET_BYTES);
    listener->host = (uint32_t)wf_message_number(order, "host", WF_MAX_HOSTS);
    listener->lifetime_s = (unsigned)wf_message_number(order, "lifetime_s", INT_MAX);
    wf_probe_start(&agent->server, wf_listener_serve, listener, sizeof *listener, 0);
    close(listener->fd);
    char addresses[WF_ADDRESS_LIST_BYTES];
    wf_interface_addresses(addresses);
    wf_json_string(answer, "address", interface.address);
    wf_json_integer(answer, "port", listener->port);
    wf_json_string(answer, "interface", interface.name);
    wf_json_integer(answer, "mtu", interface.mtu);
    wf_json_string(answer, "addresses", addresses);
}

static void resolve_all(void *data)
{
    struct lookups *lookups = data;
    for (size_t i = 0; i < lookups->count; i++)
        wf_lookup_run(&lookups->all[i]);
}

static void add_lookup(struct lookups *lookups, const struct wf_json_value *object)
{
    snprintf(lookups->all[lookups->count++].name, WF_NAME_BYTES, "%s",
             wf_json_text(object, "name"));
}

static void call_peers(struct agent *agent, const struct wf_json_value *order,
                       struct wf_json *answer)
{
    const struct wf_json_value *peers = wf_json_typed(order, "peers", WF_JSON_ARRAY);
    if (!peers || peers->count > WF_MAX_PEERS)
        return;
    struct lookups lookups = { 0 };
    struct wf_call calls[WF_MAX_PEERS];
    size_t count = 0;
    add_lookup(&lookups, order);
    WF_JSON_EACH (peer, peers) {
        add_lookup(&lookups, peer);
        calls[count++] =
            (struct wf_call){ .address = wf_json_text(peer, "address"),
                              .port = wf_message_number(peer, "port", UINT16_MAX),
                              .host = (uint32_t)wf_message_number(peer, "host", WF_MAX_HOSTS) };
    }
    uint64_t limit_ms = (uint64_t)agent->options.timeout_s * 1000;
    uint64_t stream_ms = (uint64_t)wf_message_number(order, "stream_ms", 10000);
    struct wf_probe resolver = { 0 };
    if (stream_ms == 0)
        wf_probe_start(&resolver, resolve_all, &lookups, sizeof lookups, limit_ms);
    wf_calls_make(calls, count, agent->listener.secret, stream_ms, limit_ms);
    wf_probe_finish(&resolver);

    wf_json_string(answer, "resolved", lookups.all[0].addresses);
    wf_json_array(answer, "peers");
    for (size_t i = 0; i < count; i++) {
        wf_json_object(answer, NULL);
        wf_json_integer(answer, "outcome", calls[i].outcome);
        wf_json_integer(answer, "megabits", calls[i].megabits);
        wf_json_string(answer, "resolved", lookups.all[1 + i].addresses);
        wf_json_end(answer);
    }
    wf_json_end(answer);
}

static void start_rank(struct agent *agent, const struct wf_json_value *order)
{
    const char *id = wf_json_text(order, "id");
    struct wf_trial *trial = &agent->trial;
    *trial = (struct wf_trial){ .rank = wf_message_number(order, "rank", WF_MAX_HOSTS),
                                .ranks = wf_message_number(order, "ranks", WF_TRIAL_RANKS),
                                .timeout_s = agent->options.timeout_s,
                                .interfaces = agent->interfaces,
                                .first_port = wf_message_number(order, "first", UINT16_MAX),
                                .last_port = wf_message_number(order, "last", UINT16_MAX),
                                .log = memfd_create("weft-doctor", MFD_CLOEXEC) };
    for (size_t i = 0; strlen(id) == 2 * sizeof trial->id && i < sizeof trial->id; i++)
        trial->id.internal[i] = (char)strtol((char[]){ id[2 * i], id[2 * i + 1], 0 }, NULL, 16);
    wf_probe_finish(&agent->server); /* The job may need its port. */
    wf_probe_start(&agent->rank, wf_trial_run, trial, sizeof *trial,
                   WF_TRIAL_LIMIT_MS(trial->timeout_s));
}

static void finish_rank(struct agent *agent, struct wf_json *answer)
{
    wf_probe_finish(&agent->rank);
    wf_trial_conclude(&agent->trial, &agent->rank);
    if (agent->trial.log >= 0)
        close(agent->trial.log);
    wf_json_integer(answer, "outcome", agent->trial.outcome);
    wf_json_string(answer, "error", agent->trial.error.what);
    wf_json_integer(answer, "forward", agent->trial.megabits[0]);
    wf_json_integer(answer, "backward", agent->trial.megabits[1]);
}

static void await_id(struct agent *agent, struct wf_json *answer)
{
    const struct wf_trial *trial = agent->rank.shared;
    char id[2 * sizeof trial->id + 1];
    while (wf_probe_is_running(&agent->rank) &&
           !atomic_load_explicit(&trial->has_id, memory_order_acquire))
        poll(NULL, 0, 1);
    if (!trial || !trial->id.internal[0]) {
        finish_rank(agent, answer);
        return;
    }
    wf_text_hex(id, &trial->id, sizeof trial->id);
    wf_json_string(answer, "id", id);
}

static bool obey(struct agent *agent, const struct wf_json_value *order)
{
    const char *verb = wf_json_text(order, "do");
    struct wf_report report;
    struct wf_json answer;
    wf_message_begin(&answer, stdout);
    if (strcmp(verb, "examine") == 0) {
        take_options(agent, order);
        wf_examine(&agent->options, &report);
        if (agent->root[0] && access(agent->root, X_OK) != 0)
            wf_check_set(wf_report_check(&report, "doctor"), WF_FAIL,
                         "give --root a folder that every host has", "--root %s: %m", agent->root);
        write_report(&report, &answer);
    } else if (strcmp(verb, "repair") == 0) {
        wf_repair(&agent->options, true, &report);
        write_report(&report, &answer);
    } else if (strcmp(verb, "listen") == 0) {
        listen_for_peers(agent, order, &answer);
    } else if (strcmp(verb, "call") == 0) {
        call_peers(agent, order, &answer);
    } else if (strcmp(verb, "library") == 0) {
        char path[PATH_MAX];
        wf_json_integer(&answer, "found", wf_preload_find(path, &(struct wf_error){ 0 }) == WF_OK);
    } else if (strcmp(verb, "id") == 0 && !agent->rank.shared) {
        start_rank(agent, order);
        await_id(agent, &answer);
    } else if (strcmp(verb, "sum") == 0) {
        if (!agent->rank.shared)
            start_rank(agent, order);
        finish_rank(agent, &answer);
    }
    return wf_message_end(&answer);
}

int wf_agent_main(void)
{
    struct agent agent = { .options = { agent.root, agent.interfaces } };
    struct wf_inbox inbox = { 0 };
    struct wf_json hello;
    wf_message_begin(&hello, stdout);
    wf_json_integer(&hello, "protocol", WF_DOCTOR_PROTOCOL);
    wf_json_string(&hello, "weft", WEFT_VERSION);
    bool heard = wf_message_end(&hello);
    while (heard && poll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1, IDLE_MS) > 0 &&
           wf_inbox_fill(&inbox, STDIN_FILENO)) {
        for (struct wf_json_document order; heard && wf_inbox_take(&inbox, &order);) {
            heard = obey(&agent, order.values.items);
            wf_json_document_destroy(&order);
        }
    }
    wf_probe_finish(&agent.server); /* Its deadline is long past, so this ends it. */
    free(inbox.bytes.items);
    return heard ? 0 : WF_EXIT_FAILED;
}
