/* comm/comm.h: a communicator, and its life cycle.
 *
 * One thread at a time issues its calls. Abort, the error query and (de)registration may come from
 * any thread at any time, so every use holds a reference. */
#pragma once
#include <pthread.h>

#include "comm/device_api.h"
#include "cpu/engine.h"
#include "diag/monitor.h"
#include "gpu/engine.h"
#include "memory/window.h"
#include "observe/observer.h"
#include "plan/hierarchy.h"
#include "plan/planner.h"

struct wf_config {
    bool blocking;
    int max_blocks; /* 0: no limit asked for */
    char name[WF_NAME_BYTES];
    bool on_cpu;      /* whatever the machine has and WEFT_DEVICE says */
    bool for_shmem;   /* blocking and on the CPU, whatever the settings for NCCL say */
    bool for_nvshmem; /* with that: on a GPU instead, which it gets from wf_comm_complete */
};

struct wf_premul {
    int handle;
    enum wf_type type;
    uint64_t bits;
    const void *scalar_at; /* or NULL, and then `bits` counts */
};

/* The last is from the call that suspends or resumes until its job has run. */
enum wf_wakefulness { WF_AWAKE, WF_SUSPENDED, WF_CHANGING };

/* What a suspended communicator needs to resume. */
struct wf_suspension {
    char *saved; /* from the segment on a GPU */
    bool has_mail, in_fabric;
};

struct wf_registration;
struct wf_window_entry;

struct wf_comm {
    /* These outlive the communicator: its memory is pooled, so a stale handle can be told. */
    _Atomic uint64_t magic;
    atomic_int references;
    atomic_bool being_sampled; /* One of those is a report's. */
    struct wf_comm *next;      /* in one of the pool's lists */

    int rank, ranks;
    int pid;
    unsigned generation;
    struct wf_config config;
    struct wf_settings settings;
    struct wf_device device;

    /* Made by set-up, and constant once `ready`. */
    atomic_bool ready;
    struct wf_session *session; /* the monitor's */
    atomic_int gpu_sharers;     /* the most ranks known to be on one GPU */
    int lsa_size;               /* so many consecutive ranks share a host, everywhere */
    struct wf_fabric fabric;
    struct wf_view view;
    struct wf_hierarchy hierarchy; /* with no ranks, if flat plans will do */
    struct wf_view host_view;
    struct wf_mesh mesh;
    struct wf_multicast multicast;
    struct wf_monitor monitor;
    struct wf_cpu_engine cpu;
    struct wf_gpu_engine gpu;
    struct wf_device_api device_api;
    struct wf_observer *observer; /* NULL unless something tunes, profiles or traces it */

    /* The issuing thread's. */
    struct wf_header planned; /* the call that `choice` is for */
    struct wf_choice choice;
    WF_ARRAY(struct wf_premul) premuls;
    bool has_grow_id; /* made here, and not yet used */
    struct wf_id grow_id;
    struct wf_suspension suspension;
    _Atomic(enum wf_wakefulness) wakefulness;

    atomic_int jobs[2];        /* running in the background, by whether they recover */
    atomic_bool job_failed;    /* there is a `job_error`; written under the lock */
    atomic_bool revoke_called; /* by the program itself, and not as a part of another call */

    pthread_mutex_t lock; /* for what follows */
    struct wf_error job_error;
    bool aborted;
    struct wf_comm
        *forming[2]; /* the children that an ordinary job and a recovery are setting up */
    bool has_agreed, agreed_gone[WF_MAX_RANKS];
    struct wf_registration *registrations;
    struct wf_window_entry *windows;
    atomic_int window_count;
    int window_users; /* groups that are using the windows' views */
    uint32_t windows_made;
    uint64_t windows_marked;
};

/* A communicator that is not yet set up. The caller gets the handle's reference, which
 * wf_comm_close gives up. */
enum wf_cause wf_comm_create(struct wf_comm **out, const struct wf_config *config,
                             const struct wf_settings *settings, struct wf_error *err);

/* Steps of set-up. The first needs the rank and the ranks, unless it is for a child. */
enum wf_cause wf_comm_open_session(struct wf_comm *comm, uint64_t label, struct wf_error *err);
void wf_comm_set_device(struct wf_comm *comm, const struct wf_device *device);

/* Takes a reference, if `handle` is a live communicator of this process. */
enum wf_cause wf_comm_acquire(void *handle, struct wf_comm **out, struct wf_error *err);

/* Takes one more reference. */
void wf_comm_retain(struct wf_comm *comm);

/* The last release frees what can be freed without waiting. The rest is left to a later
 * wf_comm_reap, and with wf_comm_release_quietly, which calls no CUDA function, all of it is. */
void wf_comm_release(struct wf_comm *comm);
void wf_comm_release_quietly(struct wf_comm *comm);
void wf_comm_reap(void);

/* Reaps, and unmaps the windows that live communicators no longer need. */
void wf_comm_tidy(void);

/* Makes the handle invalid. False if another thread did so first. The caller holds a reference. */
bool wf_comm_close(struct wf_comm *comm);

/* Stores a job's result in the program's `handle`. An error once `comm` has been aborted, since the
 * program may have let go of that memory. */
enum wf_cause wf_comm_publish(struct wf_comm *comm, void **handle, void *value,
                              struct wf_error *err);

/* Takes a reference to the live communicator that has this window. */
enum wf_cause wf_comm_acquire_by_window(const void *window, struct wf_comm **out,
                                        struct wf_error *err);

/* The most ranks that this process's live communicators have on a GPU with `context`. */
int wf_comm_known_sharers(wf_cu_context context);

/* Ends the set-up of those children that an abort or a revoke has cancelled. Needs the lock. */
void wf_comm_cancel_children(struct wf_comm *comm);

enum wf_cause wf_comm_job_error(struct wf_comm *comm, struct wf_error *err);

/* The error of a background job, or why the communicator can do no more work. No CUDA call. */
static inline enum wf_cause wf_comm_error(struct wf_comm *comm, struct wf_error *err)
{
    if (atomic_load_explicit(&comm->job_failed, memory_order_relaxed))
        WF_TRY(wf_comm_job_error(comm, err));
    /* Acquire: pairs with the release in connect.c; brings the status page. */
    return wf_monitor_check(&comm->monitor,
                            atomic_load_explicit(&comm->ready, memory_order_acquire), err);
}

/* For the issuing thread. The choice lasts until another call is planned. */
static inline const struct wf_choice *wf_comm_plan(struct wf_comm *comm,
                                                   const struct wf_signature *call)
{
    struct wf_header wanted = wf_header_make(call);
    if (!wf_headers_agree(&wanted, &comm->planned)) {
        wf_plan_choose(&comm->fabric, call, comm->rank, &comm->choice);
        comm->planned = wanted;
    }
    return &comm->choice;
}

/* For the rank's reports: this thread starts to run its calls on the CPU, and has ended. */
static inline void wf_comm_note_running(struct wf_comm *comm)
{
    wf_store_relaxed(&comm->monitor.calls.actor, (uintptr_t)pthread_self());
    wf_store_relaxed(&comm->monitor.calls.running, 1);
}

static inline void wf_comm_note_done(struct wf_comm *comm)
{
    wf_store_relaxed(&comm->monitor.calls.completed,
                     comm->cpu.call - (uint64_t)comm->settings.first_call);
    wf_publish(&comm->monitor.calls.running, 0); /* Pairs with wf_comm_quiesce. */
}

static inline bool wf_comm_is_finalized(const struct wf_comm *comm)
{
    return atomic_load_explicit(&comm->monitor.finalized, memory_order_relaxed);
}

static inline enum wf_wakefulness wf_comm_wakefulness(const struct wf_comm *comm)
{
    return atomic_load_explicit(&comm->wakefulness, memory_order_relaxed);
}

static inline bool wf_comm_has_jobs(struct wf_comm *comm, bool that_recover)
{
    /* Acquire: pairs with the end of a job; brings its results. */
    return atomic_load_explicit(&comm->jobs[that_recover], memory_order_acquire) > 0;
}

static inline bool wf_comm_in_progress(struct wf_comm *comm)
{
    return wf_comm_has_jobs(comm, false) || wf_comm_has_jobs(comm, true);
}

/* An error unless set-up has succeeded and no background job is running. */
enum wf_cause wf_comm_check_settled(struct wf_comm *comm, struct wf_error *err);

/* The same, and it must not be finalized. If it is revoked, the jobs that this cancelled may still
 * be running, and an earlier recovery's error is forgotten. */
enum wf_cause wf_comm_check_recoverable(struct wf_comm *comm, struct wf_error *err);

/* For a split or a grow: settled and recoverable if it is revoked, and else usable. */
enum wf_cause wf_comm_check_as_parent(struct wf_comm *comm, struct wf_error *err);

/* Settled, and neither failed, revoked, suspended nor finalized. */
enum wf_cause wf_comm_check_usable(struct wf_comm *comm, struct wf_error *err);
