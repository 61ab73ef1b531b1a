/* control/launcher_pmix.c: the store of Open MPI's mpirun and of srun --mpi=pmix.
 *
 * The process stays a client until it exits. The library counts its clients, so MPI may be one too,
 * but it cannot be started again once the last has finalized. */
#include "control/launcher_pmix.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "control/launcher_parts.h"

#define FAREWELL_MS 2000
#define ADVICE "set NCCL_COMM_ID to HOST:PORT of rank 0, to do without PMIx"

static struct {
#define FIELD(result, name, parameters) result(*name) parameters; /* NOLINT(*-parentheses) */
    WF_PMIX_FUNCTIONS(FIELD)
    char trouble[256];
} pmix;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the calls, and these: */
static struct wf_pmix_process self;
static _Atomic pid_t client; /* 0 if there is none; also read without the lock */

static void bind_function(void *library, const char *name, void *field)
{
    void *address = dlsym(library, name);
    memcpy(field, &address, sizeof address);
    if (!address)
        snprintf(pmix.trouble, sizeof pmix.trouble, "libpmix.so.2 has no %s", name);
}

/* Global, since its components look for its symbols. */
static void load(void)
{
    void *library = dlopen("libpmix.so.2", RTLD_NOW | RTLD_GLOBAL);
    if (!library) {
        snprintf(pmix.trouble, sizeof pmix.trouble, "%s", dlerror());
        return;
    }
#define BIND(result, name, parameters) bind_function(library, "PMIx_" #name, &pmix.name);
    WF_PMIX_FUNCTIONS(BIND)
}

enum wf_cause wf_pmix_load(struct wf_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (!pmix.trouble[0])
        return WF_OK;
    return wf_fail(err, WF_SYSTEM, WF_THIS_RANK,
                   "add the folder of the launcher's libpmix.so.2 to LD_LIBRARY_PATH, or " ADVICE,
                   "the launcher needs PMIx, which cannot be loaded: %s", pmix.trouble);
}

static enum wf_cause check(int status, const char *call, struct wf_error *err)
{
    if (status == 0)
        return WF_OK;
    return wf_fail(err, WF_SYSTEM, WF_THIS_RANK,
                   "check that all ranks are running and have the launcher's PMIx, or " ADVICE,
                   "PMIx_%s failed with %s (%d)", call, pmix.Error_string(status), status);
}

#define CALL(name, ...) check(pmix.name(__VA_ARGS__), #name, err)

/* The caller frees a string. */
static enum wf_cause get(uint32_t rank, const char *key, uint16_t type, struct wf_pmix_value *out,
                         struct wf_error *err)
{
    struct wf_pmix_value *value = NULL;
    struct wf_pmix_process owner = self;
    owner.rank = rank;
    WF_TRY(CALL(Get, &owner, key, NULL, 0, &value));
    *out = value ? *value : (struct wf_pmix_value){ 0 };
    free(value);
    if (out->type == type)
        return WF_OK;
    return wf_fail(err, WF_SYSTEM, WF_THIS_RANK, ADVICE, "PMIx has %s with type %d, not %d", key,
                   out->type, type);
}

static enum wf_cause share(void *data, struct wf_error *err)
{
    struct wf_entry *entry = data;
    struct wf_pmix_value value = { WF_PMIX_STRING, { .string = entry->value } };
    struct wf_pmix_info collect = { WF_PMIX_COLLECT_DATA, 0, { WF_PMIX_BOOL, { .flag = true } } };
    struct wf_pmix_process all = self;
    all.rank = WF_PMIX_ALL_RANKS;
    if (entry->rank == 0) {
        WF_TRY(CALL(Put, WF_PMIX_GLOBAL, entry->key, &value));
        WF_TRY(check(pmix.Commit(), "Commit", err));
    }
    WF_TRY(CALL(Fence, &all, 1, &collect, 1));
    if (entry->rank == 0)
        return WF_OK;
    WF_TRY(get(0, entry->key, WF_PMIX_STRING, &value, err));
    snprintf(entry->value, sizeof entry->value, "%s", value.data.string ? value.data.string : "");
    free(value.data.string);
    return WF_OK;
}

static enum wf_cause describe(void *data, struct wf_error *err)
{
    struct wf_launch *launch = data;
    struct wf_pmix_value value;
    WF_TRY(get(WF_PMIX_ALL_RANKS, WF_PMIX_JOB_SIZE, WF_PMIX_UINT32, &value, err));
    launch->ranks = (int)wf_min(value.data.u32, INT32_MAX);
    WF_TRY(get(self.rank, WF_PMIX_LOCAL_RANK, WF_PMIX_UINT16, &value, err));
    launch->local_rank = value.data.u16;
    return WF_OK;
}

static enum wf_cause finalize(void *unused, struct wf_error *err)
{
    (void)unused;
    if (pthread_mutex_trylock(&lock) != 0)
        return WF_OK; /* A call is stuck, so the job has failed. */
    enum wf_cause cause = CALL(Finalize, NULL, 0);
    pthread_mutex_unlock(&lock);
    return cause;
}

void wf_pmix_leave(void)
{
    static const struct wf_launch_patience patience = { .timeout_ms = FAREWELL_MS, .limit = "" };
    struct wf_launch_vigil vigil = wf_launch_vigil_start(&patience, WF_THIS_RANK);
    struct wf_error late = { .cause = WF_SYSTEM }, ignored;
    if (atomic_exchange_explicit(&client, 0, memory_order_relaxed) == getpid())
        wf_launch_vigil_run(&vigil, &late, finalize, &late, 0, &ignored);
}

static enum wf_cause as_client(enum wf_cause (*use)(void *, struct wf_error *), void *data,
                               struct wf_error *err)
{
    enum wf_cause cause = WF_OK;
    pthread_mutex_lock(&lock);
    pid_t pid = atomic_load_explicit(&client, memory_order_relaxed);
    if (pid == 0 && (cause = CALL(Init, &self, NULL, 0)) == WF_OK) {
        atomic_store_explicit(&client, getpid(), memory_order_relaxed);
        atexit(wf_pmix_leave);
    } else if (pid != 0 && pid != getpid()) {
        cause = wf_fail(err, WF_USAGE, WF_THIS_RANK, ADVICE,
                        "a forked child cannot use the PMIx connection of pid %d", pid);
    }
    if (cause == WF_OK)
        cause = use(data, err);
    pthread_mutex_unlock(&lock);
    return cause;
}

enum wf_cause wf_pmix_share(void *entry, struct wf_error *err)
{
    return as_client(share, entry, err);
}

enum wf_cause wf_pmix_describe(void *launch, struct wf_error *err)
{
    return as_client(describe, launch, err);
}
