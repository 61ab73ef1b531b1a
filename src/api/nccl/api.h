/* api/nccl/api.h: what the files of the NCCL interface share. */
#pragma once
#include "comm/group.h"
#include "nccl.h"

/* Starts the definition of an exported function. The body belongs to the "p" twin and the plain
 * name is a weak alias, so that a profiler can wrap it. No body calls either name: with two
 * libraries in a process, that call could reach the other one. */
#define WF_NCCL(type, name, parameters)                           \
    type name parameters __attribute__((weak, alias("p" #name))); \
    type p##name parameters

ncclResult_t wf_nccl_code(enum wf_cause cause);

/* The result of a call. An error becomes the latest one, with the function's name in front if it is
 * about the call itself. */
ncclResult_t wf_nccl_report(const char *function, enum wf_cause cause, struct wf_error *err);

/* Ends the group of one that a function opened around its work, whose outcome so far is `cause`.
 * `running` is the result if jobs go on in the background. */
ncclResult_t wf_nccl_end(const char *function, enum wf_cause cause, ncclResult_t running,
                         struct wf_error *err);

/* A call that does one thing to end a communicator's work. A NULL handle is a success. */
ncclResult_t wf_nccl_end_with(const char *function, ncclComm_t handle,
                              enum wf_cause (*action)(struct wf_comm *, struct wf_error *));

/* An error if the argument called `name` is NULL. */
static inline enum wf_cause wf_nccl_require(const void *pointer, const char *name,
                                            struct wf_error *err)
{
    if (pointer)
        return WF_OK;
    wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, "pass a valid pointer", "%s is NULL", name);
    return WF_ARGUMENT;
}

/* An error unless low <= value <= high. */
static inline enum wf_cause wf_nccl_require_range(long long value, const char *name, long long low,
                                                  long long high, struct wf_error *err)
{
    if (value >= low && value <= high)
        return WF_OK;
    wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL, "%s is %lld; allowed: %lld to %lld", name, value,
            low, high);
    return WF_ARGUMENT;
}

/* Applies a program's config, which may be NULL, to *config. */
enum wf_cause wf_nccl_read_config(const ncclConfig_t *given, struct wf_config *config,
                                  struct wf_error *err);

/* Checks the config of one collective, and sets *event to the one that it names, or to NULL. */
enum wf_cause wf_nccl_read_call_config(const ncclCollConfig_t *given, void **event,
                                       struct wf_error *err);

#define WF_NCCL_MAGIC 0xcafebeefU

/* Checks the three fields that ncclConfig_t and ncclSimInfo_t start with. */
enum wf_cause wf_nccl_check_head(size_t size, unsigned magic, unsigned expected,
                                 const char *initializer, struct wf_error *err);

/* Fills the operator and the scalar of a call whose type is set. */
enum wf_cause wf_nccl_resolve_operator(const struct wf_comm *comm, int op, struct wf_call *call,
                                       struct wf_error *err);
