/* control/launcher.c: telling from the environment which launcher started this process. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "control/launcher_parts.h"
#include "proto/mesh.h"

#define LAUNCH_ADVICE "start the program with `weft run -n`, srun, mpirun or torchrun"
#define FIRST_SPECIAL_STEP 0xfffffff0u /* such as that of the shell which salloc starts */

static bool is_set(const char *name)
{
    const char *text = getenv(name);
    return text && *text;
}

static enum wf_cause read_number(const char *name, int low, int high, int *value,
                                 struct wf_error *err)
{
    const char *text = getenv(name);
    if (!text)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, LAUNCH_ADVICE, "%s is not set", name);
    char *end;
    long number = strtol(text, &end, 10);
    if (end == text || *end || number < low || number > high)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, LAUNCH_ADVICE,
                       "%s=\"%.80s\" is not a whole number from %d to %d", name, text, low, high);
    *value = (int)number;
    return WF_OK;
}

static enum wf_cause read_ranks(struct wf_launch *launch, const char *ranks, const char *rank,
                                const char *local_rank, struct wf_error *err)
{
    WF_TRY(read_number(ranks, 1, WF_MAX_RANKS, &launch->ranks, err));
    WF_TRY(read_number(rank, 0, launch->ranks - 1, &launch->rank, err));
    launch->local_rank = launch->rank;
    return is_set(local_rank) ? read_number(local_rank, 0, WF_MAX_RANKS, &launch->local_rank, err)
                              : WF_OK;
}

static void name_job(struct wf_launch *launch, const char *first, const char *second)
{
    launch->job = wf_launch_hash(wf_launch_hash(WF_HASH_START, getenv(first)), getenv(second));
}

/* `weft run -n`, torchrun, and scripts that set the same variables. */

static bool has_rank(void)
{
    return getenv("RANK") != NULL;
}

static bool has_world_size(void)
{
    return getenv("WORLD_SIZE") != NULL;
}

/* MASTER_PORT only names the job, since PyTorch's own store listens there. The count of restarts
 * is no part of the name: it may differ between hosts. */
static enum wf_cause read_torchrun(struct wf_launch *launch, struct wf_error *err)
{
    union wf_socket_address literal;
    const char *host = getenv("MASTER_ADDR");
    int port = 0, local_ranks = 0;
    WF_TRY(read_ranks(launch, "WORLD_SIZE", "RANK", "LOCAL_RANK", err));
    if (launch->ranks == 1 || launch->port)
        return WF_OK;
    WF_TRY(read_number("MASTER_PORT", 1, UINT16_MAX, &port, err));
    if (is_set("LOCAL_WORLD_SIZE"))
        WF_TRY(read_number("LOCAL_WORLD_SIZE", 1, WF_MAX_RANKS, &local_ranks, err));
    name_job(launch, "MASTER_PORT", "TORCHELASTIC_RUN_ID");
    if (local_ranks == launch->ranks || !host || !*host ||
        (wf_launch_literal(host, &literal) && wf_address_is_loopback(&literal))) {
        launch->job = wf_launch_hash(launch->job, host); /* Only here is its spelling the same. */
        return WF_OK;
    }
    launch->way = WF_LAUNCH_ADDRESS;
    if (snprintf(launch->host, sizeof launch->host, "%s", host) < (int)sizeof launch->host)
        return WF_OK;
    return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, "set it to the host of rank 0",
                   "MASTER_ADDR=\"%.80s...\" is too long", host);
}

/* srun. A batch script has SLURM_PROCID and SLURM_NTASKS too, but no step. */

static bool has_step(void)
{
    const char *step = getenv("SLURM_STEP_ID");
    return step && is_set("SLURM_STEP_NUM_TASKS") && strtoull(step, NULL, 10) < FIRST_SPECIAL_STEP;
}

bool wf_slurm_first_host(const char *list, char *host, size_t bytes)
{
    size_t length = 0;
    for (const char *at = list; *at && *at != ',';) {
        bool bracket = *at == '[';
        size_t taken = bracket ? strspn(++at, "0123456789") : strcspn(at, "[],");
        const char *rest = bracket ? strchr(at, ']') : at + taken;
        if (taken == 0 || !rest || length + taken >= bytes)
            return false;
        memcpy(host + length, at, taken);
        length += taken;
        at = rest + bracket;
    }
    host[length] = '\0';
    return length > 0;
}

/* Takes nothing from an MPI plugin. Rank 0 is on the step's first node. */
static enum wf_cause read_step(struct wf_launch *launch, struct wf_error *err)
{
    const char *list = getenv("SLURM_STEP_NODELIST");
    int nodes = 0;
    list = list ? list : "";
    WF_TRY(read_ranks(launch, "SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_LOCALID", err));
    if (launch->ranks == 1 || launch->port)
        return WF_OK;
    WF_TRY(read_number("SLURM_STEP_NUM_NODES", 1, INT32_MAX, &nodes, err));
    name_job(launch, "SLURM_JOB_ID", "SLURM_STEP_ID");
    launch->way = nodes == 1 ? WF_LAUNCH_LOCAL : WF_LAUNCH_ADDRESS;
    if (nodes == 1 || wf_slurm_first_host(list, launch->host, sizeof launch->host))
        return WF_OK;
    return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, "use srun --mpi=pmix, or set NCCL_COMM_ID",
                   "SLURM_STEP_NODELIST=\"%.80s\" is not a list of hosts", list);
}

/* Launchers with a store. */

static bool has_open_mpi(void)
{
    return is_set("OMPI_COMM_WORLD_SIZE");
}

static enum wf_cause read_open_mpi(struct wf_launch *launch, struct wf_error *err)
{
    WF_TRY(read_ranks(launch, "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK",
                      "OMPI_COMM_WORLD_LOCAL_RANK", err));
    if (launch->ranks == 1 || launch->port)
        return WF_OK;
    name_job(launch, "PMIX_NAMESPACE", "OMPI_COMM_WORLD_SIZE");
    launch->way = WF_LAUNCH_PMIX;
    return wf_pmix_load(err);
}

static bool has_pmi(void)
{
    return is_set("PMI_SIZE") || is_set("PMI_PORT");
}

/* Slurm's server talks to one client a task, so it is left to MPI if the program has that. */
static enum wf_cause read_pmi(struct wf_launch *launch, struct wf_error *err)
{
    bool slurm = has_step() && !is_set("MPI_LOCALRANKID") && is_set("PMI_JOBID");
    if (slurm && wf_process_has_mpi())
        return read_step(launch, err);
    if (!is_set("PMI_SIZE"))
        return wf_fail(err, WF_USAGE, WF_THIS_RANK, "leave out mpiexec's option -pmi-port",
                       "the launcher offers PMI_PORT, and Weft can only use PMI_FD");
    WF_TRY(read_ranks(launch, "PMI_SIZE", "PMI_RANK",
                      is_set("MPI_LOCALRANKID") ? "MPI_LOCALRANKID" : "SLURM_LOCALID", err));
    if (launch->ranks == 1 || launch->port)
        return WF_OK;
    name_job(launch, "PMI_JOBID", "PMI_SIZE");
    launch->way = WF_LAUNCH_PMI;
    if (read_number("PMI_FD", 0, INT32_MAX, &launch->fd, err) == WF_OK &&
        wf_pmi_check(launch->fd, err) == WF_OK)
        return WF_OK;
    return slurm ? read_step(launch, err) : err->cause;
}

static bool has_pmix(void)
{
    return is_set("PMIX_NAMESPACE") && is_set("PMIX_RANK");
}

/* Only PMIx itself knows the size of a job of another launcher. */
static enum wf_cause ask_pmix(struct wf_launch *launch, const struct wf_settings *settings,
                              struct wf_error *err)
{
    struct wf_launch_patience patience = { .timeout_ms = (uint64_t)settings->init_timeout_ms,
                                           .limit = "WEFT_INIT_TIMEOUT" };
    struct wf_launch_vigil vigil = wf_launch_vigil_start(&patience, WF_THIS_RANK);
    struct wf_error late;
    wf_fail(&late, WF_SYSTEM, WF_THIS_RANK, "look at the launcher's daemon on this host",
            "the launcher's PMIx server does not answer");
    WF_TRY(wf_pmix_load(err));
    WF_TRY(wf_launch_vigil_run(&vigil, &late, wf_pmix_describe, launch, sizeof *launch, err));
    if (launch->ranks < 1 || launch->ranks > WF_MAX_RANKS)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL,
                       "PMIx gives the job %d ranks, and Weft takes 1 to %d", launch->ranks,
                       WF_MAX_RANKS);
    return read_number("PMIX_RANK", 0, launch->ranks - 1, &launch->rank, err);
}

static enum wf_cause read_pmix(struct wf_launch *launch, struct wf_error *err)
{
    struct wf_settings settings;
    const char *space = getenv("PMIX_NAMESPACE");
    if (has_step() && space && strncmp(space, "slurm.", 6) == 0) {
        WF_TRY(read_step(launch, err));
        if (launch->ranks == 1 || launch->port || wf_pmix_load(err) != WF_OK)
            return WF_OK; /* A container may lack the library. */
    } else {
        WF_TRY(wf_settings_read(&settings, err));
        WF_TRY(ask_pmix(launch, &settings, err));
        if (launch->port)
            return WF_OK;
    }
    name_job(launch, "PMIX_NAMESPACE", "PMIX_NAMESPACE");
    launch->way = WF_LAUNCH_PMIX;
    return WF_OK;
}

/* Inner launchers come first: torchrun runs under any other, and mpirun under Slurm. A `read`
 * leaves the way alone if a port has been chosen. */
static const struct launcher {
    bool (*is_present)(void);
    enum wf_cause (*read)(struct wf_launch *launch, struct wf_error *err);
} launchers[] = {
    { has_rank, read_torchrun }, { has_open_mpi, read_open_mpi }, { has_pmi, read_pmi },
    { has_pmix, read_pmix },     { has_step, read_step },         { has_world_size, read_torchrun },
};

static const struct launcher *find_launcher(void)
{
    for (size_t i = 0; i < WF_LENGTH(launchers); i++)
        if (launchers[i].is_present())
            return &launchers[i];
    return NULL;
}

bool wf_launch_is_present(void)
{
    return find_launcher() != NULL;
}

enum wf_cause wf_launch_read(struct wf_launch *out, struct wf_error *err)
{
    static atomic_uint count;
    const struct launcher *launcher = find_launcher();
    struct wf_settings settings;
    unsigned char id[WF_ID_BYTES];
    *out = (struct wf_launch){ .ranks = 1 };
    if (!launcher)
        return WF_OK;
    /* A bad setting is for the caller to report, once it knows its rank. */
    if (wf_settings_read(&settings, err) == WF_OK && settings.comm_id[0]) {
        WF_TRY(wf_fixed_id_make(settings.comm_id, id, err));
        WF_TRY(wf_fixed_id_read(id, 0, 1, out, err));
    }
    WF_TRY(launcher->read(out, err));
    out->count = atomic_fetch_add_explicit(&count, 1, memory_order_relaxed);
    return WF_OK;
}

uint64_t wf_launch_label(const struct wf_launch *launch)
{
    return launch->job * 31 + launch->count;
}
