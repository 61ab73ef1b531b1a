/* api/nvshmem/setup.c: start, end and queries. */
#include "api/nvshmem/api.h"
#include "api/nvshmem/carrier.h"
#include "nvshmem/life.h"
#include "nvshmem/units.h"
#include "shmem/info.h"
#include "weft.h"

#define INIT "nvshmem_init"

static int inits; /* that no finalize has matched */
static int exit_status = -1;

/* Kept after finalize, since programs commonly print them in their last words. */
static int latest_me = -1, latest_count = -1;

__attribute__((constructor)) static void choose_settings(void)
{
    wf_settings_heed_nvshmem();
}

static void note_exit(int status, void *unused)
{
    (void)unused;
    exit_status = status & 0xff;
}

/* After the program's exit handlers, which may yet finalize. A PE that fails just dies. */
__attribute__((destructor)) static void leave_at_exit(void)
{
    if (exit_status == 0)
        wf_nv_leave_at_exit();
}

static int code_of(enum wf_cause cause)
{
    return cause == WF_OK                              ? NVSHMEMX_SUCCESS
           : cause == WF_ARGUMENT || cause == WF_USAGE ? NVSHMEMX_ERROR_INVALID_VALUE
           : cause == WF_SYSTEM                        ? NVSHMEMX_ERROR_OUT_OF_MEMORY
                                                       : NVSHMEMX_ERROR_INTERNAL;
}

int wf_nv_report(const char *call, enum wf_cause cause, const struct wf_error *err)
{
    char text[WF_ERROR_TEXT_BYTES];
    if (cause != WF_OK) {
        wf_error_text(err, text);
        wf_log(WF_LOG_ALWAYS, wf_pe.count > 0 ? wf_pe.me : WF_THIS_RANK, "%s: %s", call, text);
    }
    return code_of(cause);
}

/* NVSHMEM's id starts with a version, where Weft's has its magic. That then takes the place of the
 * last letters of the host's name, which is only for messages. */
#define SPARE_AT (offsetof(struct wf_id, pid) - sizeof(int))

static enum wf_cause make_id(nvshmemx_uniqueid_t *out, struct wf_error *err)
{
    struct wf_settings settings;
    struct wf_id id;
    WF_TRY(wf_settings_adopt(&settings, err));
    WF_TRY(wf_root_create(&id, err));
    memcpy((char *)&id + SPARE_AT, id.magic, sizeof id.magic);
    memcpy(out, &id, sizeof id);
    out->version = WEFT_NVSHMEM_TAG(1, nvshmemx_uniqueid_t);
    return WF_OK;
}

static enum wf_cause read_id(const nvshmemx_uniqueid_t *given, struct wf_id *out,
                             struct wf_error *err)
{
    struct wf_id id;
    memcpy(&id, given, sizeof id);
    memcpy(id.magic, (const char *)given + SPARE_AT, sizeof id.magic);
    memset((char *)&id + SPARE_AT, 0, sizeof id.magic);
    if (wf_id_read(&id, out, err) == WF_OK)
        return WF_OK;
    return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK,
                   "pass all 128 bytes from nvshmemx_get_uniqueid, and run every PE on Weft",
                   "the unique id was not made by Weft");
}

int nvshmemx_get_uniqueid(nvshmemx_uniqueid_t *uniqueid)
{
    struct wf_error err;
    wf_nv_require_pointer(__func__, uniqueid, "uniqueid");
    return wf_nv_report(__func__, make_id(uniqueid, &err), &err);
}

int nvshmemx_set_attr_uniqueid_args(int myrank, int nranks, const nvshmemx_uniqueid_t *uniqueid,
                                    nvshmemx_init_attr_t *attr)
{
    wf_nv_require_pointer(__func__, attr, "attr");
    attr->args.uid_args =
        (nvshmemx_uniqueid_args_t){ WEFT_NVSHMEM_TAG(1, nvshmemx_uniqueid_args_t),
                                    (nvshmemx_uniqueid_t *)uniqueid, myrank, nranks };
    return NVSHMEMX_SUCCESS;
}

int nvshmemx_set_attr_mpi_comm_args(void *mpi_comm, nvshmemx_init_attr_t *attr)
{
    wf_nv_require_pointer(__func__, attr, "attr");
    attr->mpi_comm = mpi_comm;
    return NVSHMEMX_SUCCESS;
}

static enum wf_cause use_id(const nvshmemx_uniqueid_args_t *given, struct wf_id *id,
                            struct wf_init_request *request, struct wf_error *err)
{
    if (!given->id || given->myrank < 0 || given->myrank >= given->nranks ||
        given->nranks > WF_MAX_GPU_RANKS)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, "call nvshmemx_set_attr_uniqueid_args",
                       "attr has rank %d of %d and %s id, and a job has at most %d PEs",
                       given->myrank, given->nranks, given->id ? "an" : "no", WF_MAX_GPU_RANKS);
    *request = (struct wf_init_request){ id, .rank = given->myrank, .ranks = given->nranks };
    return read_id(given->id, id, err);
}

/* If rank 0 can make no id it passes zeros, so that the others do not wait. */
static enum wf_cause use_carrier(struct wf_nv_carrier carrier, struct wf_id *id,
                                 struct wf_init_request *request, struct wf_error *err)
{
    struct wf_id passed = { 0 };
    WF_TRY(wf_nv_carrier_open(&carrier, err));
    if (carrier.ranks > WF_MAX_GPU_RANKS)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL,
                       "the job has %d PEs, and one on GPUs has at most %d", carrier.ranks,
                       WF_MAX_GPU_RANKS);
    enum wf_cause made = carrier.rank == 0 ? wf_root_create(id, err) : WF_OK;
    if (carrier.rank == 0 && made == WF_OK)
        passed = *id;
    WF_TRY(wf_nv_carrier_pass(&carrier, &passed, err));
    WF_TRY(made);
    *request = (struct wf_init_request){ id, .rank = carrier.rank, .ranks = carrier.ranks };
    if (wf_id_read(&passed, id, err) == WF_OK)
        return WF_OK;
    return wf_fail(err, WF_REMOTE, 0, "look at its output", "PE 0 has failed to start");
}

static enum wf_cause find_job(unsigned flags, const nvshmemx_init_attr_t *attr, struct wf_id *id,
                              struct wf_init_request *request, struct wf_error *err)
{
    if (flags == 0)
        return WF_OK;
    if (flags == NVSHMEMX_INIT_WITH_SHMEM)
        return use_carrier((struct wf_nv_carrier){ 0 }, id, request, err);
    if (flags == NVSHMEMX_INIT_WITH_UNIQUEID && attr)
        return use_id(&attr->args.uid_args, id, request, err);
    if (flags == NVSHMEMX_INIT_WITH_MPI_COMM && attr && attr->mpi_comm)
        return use_carrier((struct wf_nv_carrier){ .comm = attr->mpi_comm }, id, request, err);
    return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK,
                   "pass 0, or one NVSHMEMX_INIT_WITH_ flag and an attr that has what it needs",
                   "cannot start with flags %u and %s attr", flags, attr ? "this" : "no");
}

static void introduce(const struct wf_settings *settings)
{
    if (settings->nvshmem_version || settings->nvshmem_info)
        printf("%s %s\n", NVSHMEM_VENDOR_STRING, WEFT_VERSION);
    if (settings->nvshmem_info)
        wf_pe_print_settings("NVSHMEM_");
    fflush(stdout);
    if (settings->nvshmem_ibgda)
        wf_log(WF_LOG_INFO, wf_pe.me,
               "IBGDA was asked for: kernels write the requests, and a CPU thread sends them");
}

/* Only an attr that says so has a device. */
static int device_of(const nvshmemx_init_attr_t *attr)
{
    bool has_one = attr && attr->version == WEFT_NVSHMEM_TAG(2, nvshmemx_init_attr_t) &&
                   attr->args.version == WEFT_NVSHMEM_TAG(2, nvshmemx_init_args_t) &&
                   attr->args.cuda_device_id >= 0;
    return has_one ? attr->args.cuda_device_id : WF_CURRENT_DEVICE;
}

static int start(uint32_t abi, unsigned flags, const nvshmemx_init_attr_t *attr)
{
    static bool hooked;
    struct wf_settings settings;
    struct wf_init_request request = { 0 };
    struct wf_error err;
    struct wf_id id;
    if (wf_nv_check_abi(abi, "this program", &err) != WF_OK || wf_nv_units_check(&err) != WF_OK)
        return wf_nv_report(INIT, err.cause, &err);
    if (wf_pe.count == 0) {
        if (wf_settings_adopt(&settings, &err) != WF_OK ||
            find_job(flags, attr, &id, &request, &err) != WF_OK)
            return wf_nv_report(INIT, err.cause, &err);
        if (wf_nv_meet(request, &settings, &err) != WF_OK)
            return NVSHMEMX_ERROR_INTERNAL;
        hooked = hooked || on_exit(note_exit, NULL) == 0;
        inits = 0;
        latest_me = wf_pe.me;
        latest_count = wf_pe.count;
        if (wf_pe.me == 0)
            introduce(&settings);
    }
    int device = device_of(attr);
    if (!wf_nv.has_gpu && (device != WF_CURRENT_DEVICE || wf_cu_has_current_context()) &&
        wf_nv_take_gpu(device, &err) != WF_OK)
        return NVSHMEMX_ERROR_INTERNAL;
    inits++;
    return NVSHMEMX_SUCCESS;
}

int nvshmemx_hostlib_init_attr(unsigned int flags, nvshmemx_init_attr_t *attr)
{
    return start(WEFT_NVSHMEM_ABI, flags, attr);
}

int weft_nvshmem_init(uint32_t abi, unsigned int flags, nvshmemx_init_attr_t *attr)
{
    if (start(abi, flags, attr) != NVSHMEMX_SUCCESS)
        exit(EXIT_FAILURE);
    return NVSHMEMX_SUCCESS;
}

void nvshmemx_hostlib_finalize(void)
{
    if (wf_pe.count > 0 && !wf_ending_has_begun() && --inits == 0)
        wf_nv_stop("nvshmem_finalize");
}

int nvshmemx_init_status(void)
{
    if (wf_pe.count == 0)
        return NVSHMEM_STATUS_NOT_INITIALIZED;
    if (!wf_nv.has_gpu)
        return NVSHMEM_STATUS_IS_BOOTSTRAPPED;
    return atomic_load_explicit(&wf_pe.comm->gpu_sharers, memory_order_relaxed) > 1
               ? NVSHMEM_STATUS_FULL_MPG
               : NVSHMEM_STATUS_IS_INITIALIZED;
}

void nvshmem_query_thread(int *provided)
{
    wf_nv_require_pointer(__func__, provided, "provided");
    *provided = NVSHMEM_THREAD_SERIALIZED;
}

void nvshmem_global_exit(int status)
{
    wf_exit_all(status);
}

int nvshmem_my_pe(void)
{
    if (latest_count < 0)
        wf_require_pe(__func__);
    return latest_me;
}

int nvshmem_n_pes(void)
{
    if (latest_count < 0)
        wf_require_pe(__func__);
    return latest_count;
}

void nvshmem_info_get_version(int *major, int *minor)
{
    wf_nv_require_pointer(__func__, major, "major");
    wf_nv_require_pointer(__func__, minor, "minor");
    *major = NVSHMEM_MAJOR_VERSION;
    *minor = NVSHMEM_MINOR_VERSION;
}

void nvshmem_info_get_name(char *name)
{
    wf_nv_require_pointer(__func__, name, "name");
    memcpy(name, NVSHMEM_VENDOR_STRING, sizeof NVSHMEM_VENDOR_STRING);
}

void nvshmemx_vendor_get_version_info(int *major, int *minor, int *patch)
{
    wf_nv_require_pointer(__func__, major, "major");
    wf_nv_require_pointer(__func__, minor, "minor");
    wf_nv_require_pointer(__func__, patch, "patch");
    *major = NVSHMEM_VENDOR_MAJOR_VERSION;
    *minor = NVSHMEM_VENDOR_MINOR_VERSION;
    *patch = NVSHMEM_VENDOR_PATCH_VERSION;
}
