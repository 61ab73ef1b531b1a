/* control/launcher_pass.c: sending a note on its way, and the ids of NCCL_COMM_ID. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "control/launcher_parts.h"

/* Below the ports that Linux and Kubernetes hand out, and those that RAS and torchrun take. */
#define FIRST_PORT 20000
#define LAST_PORT 26999

static const char fixed_magic[4] = { 'W', 'E', 'F', '@' };

uint64_t wf_launch_hash(uint64_t hash, const char *text)
{
    for (; text && *text; text++)
        hash = (hash ^ (unsigned char)*text) * 0x100000001b3u;
    return (hash ^ hash >> 32) * 0x9e3779b97f4a7c15u;
}

bool wf_launch_literal(const char *host, union wf_socket_address *out)
{
    memset(out, 0, sizeof *out);
    if (inet_pton(AF_INET, strcmp(host, "localhost") ? host : "127.0.0.1", &out->v4.sin_addr) == 1)
        out->any.sa_family = AF_INET;
    else if (inet_pton(AF_INET6, host, &out->v6.sin6_addr) == 1)
        out->any.sa_family = AF_INET6;
    return out->any.sa_family != AF_UNSPEC;
}

bool wf_address_is_loopback(const union wf_socket_address *address)
{
    return address->any.sa_family == AF_INET ? ntohl(address->v4.sin_addr.s_addr) >> 24 == 127
                                             : IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

enum wf_cause wf_fixed_id_make(const char *address, unsigned char id[WF_ID_BYTES],
                               struct wf_error *err)
{
    struct wf_launch launch;
    memset(id, 0, WF_ID_BYTES);
    memcpy(id, fixed_magic, sizeof fixed_magic);
    snprintf((char *)id + sizeof fixed_magic, WF_ID_BYTES - sizeof fixed_magic, "%s", address);
    return wf_fixed_id_read(id, 0, 1, &launch, err);
}

bool wf_id_is_fixed(const void *id)
{
    return memcmp(id, fixed_magic, sizeof fixed_magic) == 0;
}

/* Hosts may spell the name of rank 0's differently, so the port alone names the job. */
enum wf_cause wf_fixed_id_read(const void *id, int rank, int ranks, struct wf_launch *out,
                               struct wf_error *err)
{
    char text[WF_ID_BYTES - sizeof fixed_magic + 1] = "";
    struct wf_host_port address;
    memcpy(text, (const char *)id + sizeof fixed_magic, sizeof text - 1);
    if (!wf_host_port_split(text, &address) || strtol(address.port, NULL, 10) == 0)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, "name the host of rank 0, and a free port",
                       "NCCL_COMM_ID=\"%s\" is not HOST:PORT or [IPV6]:PORT", text);
    *out = (struct wf_launch){ .rank = rank,
                               .ranks = ranks,
                               .local_rank = -1,
                               .way = WF_LAUNCH_ADDRESS,
                               .port = (int)strtol(address.port, NULL, 10) };
    out->job = WF_HASH_START * (uint64_t)out->port;
    memcpy(out->host, address.host, sizeof out->host);
    return WF_OK;
}

/* Far apart, since the processes of a host take ports of WEFT_PORT_RANGE that are close. */
static enum wf_cause choose_ports(struct wf_meeting *meeting, const struct wf_settings *settings,
                                  struct wf_error *err)
{
    struct wf_network_choice network;
    WF_TRY(wf_network_choice_read(settings, &network, err));
    int fixed = meeting->launch.port;
    int first = fixed ? fixed : network.first_port ? network.first_port : FIRST_PORT;
    int last = fixed ? fixed : network.first_port ? network.last_port : LAST_PORT;
    int span = last - first + 1, start = (int)((meeting->greeting.job >> 32) % (uint64_t)span);
    meeting->port_count = span < WF_MEETING_PORTS ? span : WF_MEETING_PORTS;
    for (int i = 0; i < meeting->port_count; i++)
        meeting->ports[i] = first + (start + i * span / meeting->port_count) % span;
    return WF_OK;
}

static enum wf_cause meet(const struct wf_launch *launch, const char *user,
                          const struct wf_settings *settings, struct wf_launch_vigil *vigil,
                          unsigned char note[WF_ID_BYTES], struct wf_error *err)
{
    struct wf_meeting meeting = { .launch = *launch,
                                  .greeting = { "weft-id", wf_launch_hash(launch->job, user) },
                                  .asking = { .count = launch->count, .rank = launch->rank } };
    uint64_t secret[2] = { wf_launch_hash(WF_HASH_START, settings->job_secret) };
    secret[1] = wf_launch_hash(secret[0], settings->job_secret);
    memcpy(&meeting.asking.secret, secret, sizeof secret);
    memcpy(&meeting.name, (uint64_t[]){ meeting.greeting.job, geteuid() }, sizeof meeting.name);
    if (launch->way == WF_LAUNCH_ADDRESS)
        WF_TRY(choose_ports(&meeting, settings, err));
    return launch->rank == 0 ? wf_desk_offer(&meeting, vigil->patience->timeout_ms, note, err)
                             : wf_desk_visit(&meeting, vigil, note, err);
}

static enum wf_cause use_store(const struct wf_launch *launch, const char *user,
                               struct wf_launch_vigil *vigil, unsigned char note[WF_ID_BYTES],
                               struct wf_error *err)
{
    bool pmix = launch->way == WF_LAUNCH_PMIX;
    struct wf_entry entry = { .rank = launch->rank, .fd = launch->fd };
    struct wf_error late;
    snprintf(entry.key, sizeof entry.key, "weft-%s-%u", user, launch->count);
    if (launch->rank == 0)
        wf_text_hex(entry.value, note, WF_ID_BYTES);
    wf_fail(&late, WF_REMOTE, WF_THIS_RANK,
            "check that every rank makes this call; `weft status` shows who has",
            "not all %d ranks have reached the launcher's %s barrier", launch->ranks,
            pmix ? "PMIx" : "PMI");
    WF_TRY(wf_launch_vigil_run(vigil, &late, pmix ? wf_pmix_share : wf_pmi_share, &entry,
                               sizeof entry, err));
    if (strspn(entry.value, "0123456789abcdef") != sizeof entry.value - 1)
        return wf_fail(err, WF_USAGE, 0, "run the same Weft on every rank",
                       "the launcher's entry %s is not of this Weft's making", entry.key);
    for (size_t i = 0; i < WF_ID_BYTES; i++)
        note[i] = (unsigned char)strtol((char[]){ entry.value[2 * i], entry.value[2 * i + 1], 0 },
                                        NULL, 16);
    return WF_OK;
}

enum wf_cause wf_launch_pass(const struct wf_launch *launch, enum wf_launch_user user,
                             const struct wf_settings *settings,
                             const struct wf_launch_patience *patience,
                             unsigned char note[WF_ID_BYTES], struct wf_error *err)
{
    static const char *const users[] = { "nccl", "shmem", "command", "nvshmem" };
    struct wf_launch_vigil vigil = wf_launch_vigil_start(patience, launch->rank);
    if (launch->ranks == 1)
        return WF_OK;
    return wf_launch_is_direct(launch) ? meet(launch, users[user], settings, &vigil, note, err)
                                       : use_store(launch, users[user], &vigil, note, err);
}

void wf_launch_leave(void)
{
    wf_pmix_leave();
    wf_pmi_leave();
}
