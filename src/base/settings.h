/* base/settings.h: the one table of settings. Only this module reads them from the environment. */
#pragma once
#include "base/environment.h"
#include "base/portable.h"

enum wf_setting_type {
    WF_SETTING_INTEGER, /* decimal, 0x or leading 0; between `low` and `high` */
    WF_SETTING_BYTES,   /* the same, with an optional K, M or G (powers of 1024) */
    WF_SETTING_SIZE,    /* bytes, as SHMEM writes them: a fraction too, and K to T with any tail */
    WF_SETTING_SECONDS, /* may have a fraction; the value is in milliseconds */
    WF_SETTING_CHOICE,  /* a word of `choices`, in any case; the value is its position */
    WF_SETTING_TEXT,    /* any bytes, at most `high` of them; the value is a copy, "" if unset */
};

enum wf_device_choice { WF_DEVICE_AUTO, WF_DEVICE_CPU, WF_DEVICE_GPU };
enum wf_on_error { WF_ON_ERROR_EXIT, WF_ON_ERROR_HOLD, WF_ON_ERROR_RELEASE };
enum wf_heap_choice { WF_HEAP_DEVICE, WF_HEAP_VIDMEM, WF_HEAP_SYSMEM };
enum wf_simd_choice { WF_SIMD_AUTO, WF_SIMD_NONE, WF_SIMD_AVX2, WF_SIMD_AVX512 };

/* field, name, type, default (NULL: unset), low, high, choices, aliases, help */
/* clang-format off */
#define WF_SETTINGS(X) \
    X(device, "WEFT_DEVICE", CHOICE, "auto", 0, 0, "auto cpu gpu", "", \
      "Where buffers live. auto takes the GPU unless the machine has no NVIDIA driver or shows no device.") \
    X(debug, "WEFT_DEBUG", CHOICE, "none", 0, 0, "none version warn info abort trace", "NVSHMEM_DEBUG NCCL_DEBUG", \
      "What to log. Failures of a job always go to stderr; warn adds rejected calls, info adds set-up. Another word in NCCL_DEBUG means none, with one warning.") \
    X(debug_subsystems, "WEFT_DEBUG_SUBSYS", TEXT, "INIT,BOOTSTRAP,ENV", 0, 255, "", "NVSHMEM_DEBUG_SUBSYS NCCL_DEBUG_SUBSYS", \
      "The topics to log at the level info, with commas between them, or ALL. A leading ^ excludes them. COLL logs every call.") \
    X(debug_file, "WEFT_DEBUG_FILE", TEXT, NULL, 0, 1023, "", "NVSHMEM_DEBUG_FILE NCCL_DEBUG_FILE", \
      "The file to log to from the level warn on, with %h for the host and %p for the process id. Unset: stderr.") \
    X(conf_file, "WEFT_CONF_FILE", TEXT, NULL, 0, 1023, "", "NCCL_CONF_FILE", \
      "The settings file to read in place of ~/.nccl.conf, before /etc/nccl.conf. none reads no file at all.") \
    X(env_plugin, "WEFT_ENV_PLUGIN", TEXT, NULL, 0, 1023, "", "NCCL_ENV_PLUGIN", \
      "The NCCL environment plugin through which all other settings are read: a file, or NAME for libnccl-env-NAME.so. none takes none. Unset: libnccl-env.so, if there is one.") \
    X(blocking, "WEFT_COMM_BLOCKING", INTEGER, NULL, 0, 1, "", "NCCL_COMM_BLOCKING", \
      "Overrides the blocking field of every communicator's config.") \
    X(max_blocks, "WEFT_MAX_BLOCKS", INTEGER, NULL, 1, INT32_MAX, "", "NCCL_MAX_CTAS NCCL_MAX_NCHANNELS", \
      "The most thread blocks that a rank uses; overrides maxCTAs. Unset: 32, or a fair share of a shared GPU. Values over 64 count as 64.") \
    X(p2p_disable, "WEFT_P2P_DISABLE", INTEGER, "0", 0, 1, "", "NVSHMEM_DISABLE_P2P NCCL_P2P_DISABLE", \
      "1 sends GPU data through pinned host memory instead of straight between GPUs.") \
    X(p2p_read, "WEFT_P2P_READ_ENABLE", INTEGER, "-2", -2, 1, "", "NCCL_P2P_READ_ENABLE", \
      "With 1, data that all GPUs need is staged once and read by all. With 0, each is sent its own copy. Below 0, GPUs read over NVLink but not over PCIe.") \
    X(mnnvl, "WEFT_MNNVL_ENABLE", INTEGER, "2", 0, 2, "", "NCCL_MNNVL_ENABLE", \
      "0 sends GPU data between hosts over the network, even where NVLink joins them. 1 and 2 take NVLink if it passes a test.") \
    X(multicast, "WEFT_NVLS_ENABLE", INTEGER, "2", 0, 2, "", "NCCL_NVLS_ENABLE", \
      "0 makes no multicast object. 2 makes one where it can, and all-reduces through it from four ranks up. 1 uses it from two ranks up, for all-gather and reduce-scatter too, and warns if there is none.") \
    X(windows, "WEFT_WIN_ENABLE", INTEGER, "1", 0, 1, "", "NCCL_WIN_ENABLE", \
      "0 accepts windows but does not map them, so every collective is staged.") \
    X(graph_mixing, "WEFT_GRAPH_MIXING", INTEGER, "1", 0, 1, "", "NCCL_GRAPH_MIXING_SUPPORT", \
      "1 makes a communicator's graph launches wait for its earlier work on other streams. With 0 that order is the program's task; Finalize and Destroy still wait for the latest launch.") \
    X(gates, "WEFT_GATES", INTEGER, "1", 0, 1, "", "", \
      "1 lets processes that share a GPU without MPS wait for small collectives outside their kernels, so that they hand the GPU over at once. 0 on any rank turns that off for all.") \
    X(check_pointers, "WEFT_CHECK_POINTERS", INTEGER, "0", 0, 1, "", "NCCL_CHECK_POINTERS", \
      "1 asks the driver about every buffer, and refuses one that the GPU cannot reach.") \
    X(init_timeout_ms, "WEFT_INIT_TIMEOUT", SECONDS, "300", 1, 1000000000, "", "", \
      "Seconds to wait for the other ranks while a communicator is created.") \
    X(peer_timeout_ms, "WEFT_PEER_TIMEOUT", SECONDS, "30", 100, 1000000000, "", "", \
      "Seconds for which a rank that others wait for may fail to answer, as a stopped process does, before they give up on it.") \
    X(timeout_ms, "WEFT_TIMEOUT", SECONDS, NULL, 100, 1000000000, "", "", \
      "Seconds that a call may wait without progress for a rank that is alive but late. Unset: for ever, with warnings.") \
    X(on_error, "WEFT_ON_ERROR", CHOICE, "exit", 0, 0, "exit hold release", "", \
      "What follows a failure on the GPU if the program does not abort, revoke or shrink the communicator. exit ends the process after 30 s (90 s once the program has read the error); hold keeps the stream held; release lets it go on at once, with undefined data.") \
    X(dump_dir, "WEFT_DUMP_DIR", TEXT, NULL, 0, 1023, "", "", \
      "A folder in which each process leaves its ranks' states and recent calls when a communicator fails. It is created if need be.") \
    X(ras_enable, "WEFT_RAS_ENABLE", INTEGER, "1", 0, 1, "", "NCCL_RAS_ENABLE", \
      "0 closes the port that answers NCCL's RAS queries. `weft status` does not need it.") \
    X(ras_address, "WEFT_RAS_ADDR", TEXT, "localhost:28028", 0, 271, "", "NCCL_RAS_ADDR", \
      "HOST:PORT or [IPV6]:PORT of that port. If it cannot be used, the job runs without it. A process's first communicator decides.") \
    X(socket_ifname, "WEFT_SOCKET_IFNAME", TEXT, NULL, 0, 255, "", "NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME NCCL_SOCKET_IFNAME", \
      "The interfaces at which other hosts reach this one: prefixes with commas between them. A leading ^ excludes them, and a leading = takes whole names. Unset: up to four, ib first; bridges of containers and loopback only if there is nothing else.") \
    X(socket_family, "WEFT_SOCKET_FAMILY", CHOICE, "any", 0, 0, "any AF_INET AF_INET6", "NVSHMEM_BOOTSTRAP_UID_SOCK_FAMILY NCCL_SOCKET_FAMILY", \
      "The family of those addresses. any takes IPv4 where there is one.") \
    X(port_range, "WEFT_PORT_RANGE", TEXT, NULL, 0, 31, "", "", \
      "FIRST-LAST: the TCP ports to listen on, one for each process of a host, and for weft doctor. Unset: any.") \
    X(comm_id, "WEFT_COMM_ID", TEXT, NULL, 0, 123, "", "NCCL_COMM_ID", \
      "HOST:PORT or [IPV6]:PORT at which rank 0 awaits the others. ncclGetUniqueId then gives every process the same id, and a launcher only has to number the ranks.") \
    X(job_secret, "WEFT_JOB_SECRET", TEXT, NULL, 0, 255, "", "", \
      "A password that ranks must show when they meet rank 0 at a fixed address, as under torchrun or with WEFT_COMM_ID.") \
    X(host_id, "WEFT_HOSTID", TEXT, NULL, 0, 255, "", "NCCL_HOSTID", \
      "Processes with different values talk over the network, even on one machine.") \
    X(net, "WEFT_NET", TEXT, "auto", 0, 63, "", "NCCL_NET", \
      "The network between hosts. auto takes the best that works on every rank. Another name must work, or init fails: verbs (or IB), libfabric, tcp (or Socket), plugin, or the name of a plugin's network.") \
    X(net_plugin, "WEFT_NET_PLUGIN", TEXT, NULL, 0, 1023, "", "NCCL_NET_PLUGIN", \
      "NCCL network plugins to try, with commas between them: a file, or NAME for libnccl-net-NAME.so. none tries none. Unset: libnccl-net.so, if there is one.") \
    X(sockets, "WEFT_SOCKETS", INTEGER, "1", 1, 16, "", "", \
      "The TCP connections to each peer, for networks that limit a single flow. They are spread over the interfaces that WEFT_SOCKET_IFNAME names.") \
    X(ib_disable, "WEFT_IB_DISABLE", INTEGER, "0", 0, 1, "", "NCCL_IB_DISABLE", \
      "1 leaves InfiniBand and RoCE ports alone, without a warning.") \
    X(ib_hca, "WEFT_IB_HCA", TEXT, NULL, 0, 511, "", "NVSHMEM_HCA_LIST NCCL_IB_HCA", \
      "The RDMA ports to use: prefixes of device names, each with an optional :PORT, and commas between them. A leading ^ excludes them, and a leading = takes whole names. Unset: the fastest, InfiniBand first.") \
    X(ib_gid_index, "WEFT_IB_GID_INDEX", INTEGER, NULL, -1, 255, "", "NVSHMEM_IB_GID_INDEX NCCL_IB_GID_INDEX", \
      "The entry of each RoCE port's GID table to use. Unset or -1: RoCE v2 with an IPv4 address, where there is one.") \
    X(ib_traffic_class, "WEFT_IB_TC", INTEGER, NULL, -1, 255, "", "NVSHMEM_IB_TRAFFIC_CLASS NCCL_IB_TC", \
      "The traffic class of RDMA packets. Unset or -1: 0.") \
    X(ib_service_level, "WEFT_IB_SL", INTEGER, NULL, -1, 15, "", "NVSHMEM_IB_SL NCCL_IB_SL", \
      "The service level of RDMA packets. Unset or -1: 0.") \
    X(ib_timeout, "WEFT_IB_TIMEOUT", INTEGER, "20", 0, 31, "", "NCCL_IB_TIMEOUT", \
      "An adapter waits 4.096 microseconds times 2 to this power for an acknowledgement. With 0, only WEFT_PEER_TIMEOUT ends the wait.") \
    X(ib_retries, "WEFT_IB_RETRY_CNT", INTEGER, "7", 0, 7, "", "NCCL_IB_RETRY_CNT", \
      "How often it then sends the packet again.") \
    X(ib_queue_pairs, "WEFT_IB_QPS_PER_CONNECTION", INTEGER, "1", 1, 128, "", "NCCL_IB_QPS_PER_CONNECTION", \
      "The queue pairs to each peer on each RDMA port, for fabrics that route by flow. A peer gets at most 32 in all. The larger value of the two ranks counts.") \
    X(cross_nic, "WEFT_CROSS_NIC", INTEGER, "2", 0, 2, "", "NCCL_CROSS_NIC", \
      "0 only connects RDMA ports of the same rail, for fabrics whose rails do not meet. With 1 or 2, ranks whose GPUs are on different rails each use their nearest port.") \
    X(gdr_level, "WEFT_NET_GDR_LEVEL", TEXT, NULL, 0, 63, "", "NCCL_NET_GDR_LEVEL NCCL_IB_GDR_LEVEL", \
      "The longest PCI path between a GPU and its RDMA ports on which GPUDirect is used: LOC (never, and without a warning), PIX, PXB, PHB or SYS, or 0 to 4. Unset: PXB, or PHB for a GPU with NVLink to its CPU. A rank that does without turns it off for all.") \
    X(dma_buf, "WEFT_DMABUF_ENABLE", INTEGER, "1", 0, 1, "", "NCCL_DMABUF_ENABLE", \
      "0 registers GPU memory only through nvidia_peermem, and not as a DMA-BUF.") \
    X(force_flush, "WEFT_NET_FORCE_FLUSH", INTEGER, "0", 0, 1, "", "NCCL_NET_FORCE_FLUSH", \
      "1 flushes an adapter's writes to a GPU even if the driver says that there is no need.") \
    X(tree_radix, "WEFT_TREE_RADIX", INTEGER, "16", 2, 64, "", "", \
      "The most hosts that exchange small messages directly; more form a tree. The smallest value among the ranks counts.") \
    X(proxy_threads, "WEFT_PROXY_THREADS", INTEGER, NULL, 1, 4, "", "", \
      "The threads that drive the network for a GPU rank, each with connections of its own. Unset: one, or over TCP as many as the host has CPUs to spare. The smallest value among the ranks counts.") \
    X(staging_bytes, "WEFT_STAGING_BYTES", BYTES, NULL, 4096, 1 << 30, "", "", \
      "Memory that a rank sets aside for staging collectives. Unset: chosen from the device. The smallest value among the ranks counts.") \
    X(eager_bytes, "WEFT_EAGER_BYTES", BYTES, NULL, 0, 1 << 30, "", "", \
      "The largest message sent in one hop with no handshake. Unset: chosen by the cost model. The smallest value among the ranks counts.") \
    X(algorithms, "WEFT_ALGO", TEXT, NULL, 0, 255, "", "NCCL_ALGO", \
      "The algorithms that collectives may use, in NCCL's words and syntax, as in Ring;allreduce:Tree. Where none of them can carry a call, Weft chooses. What one rank rules out is ruled out for all.") \
    X(protocols, "WEFT_PROTO", TEXT, NULL, 0, 255, "", "NCCL_PROTO", \
      "The same for protocols: LL is the eager one, and Simple is that for large calls.") \
    X(tuning_file, "WEFT_TUNING_FILE", TEXT, NULL, 0, 1023, "", "", \
      "A file from `weft bench --tune`, whose constants replace those of the cost model. All ranks must have the same, or init fails.") \
    X(tuner_plugin, "WEFT_TUNER_PLUGIN", TEXT, NULL, 0, 1023, "", "NCCL_TUNER_PLUGIN", \
      "An NCCL tuner plugin: a file, or NAME for libnccl-tuner-NAME.so. none loads none. Unset: libnccl-tuner.so or the network plugin's tuner, if there is one.") \
    X(profiler_plugin, "WEFT_PROFILER_PLUGIN", TEXT, NULL, 0, 1023, "", "NCCL_PROFILER_PLUGIN", \
      "An NCCL profiler plugin: a file, or NAME for libnccl-profiler-NAME.so. none loads none. Unset: libnccl-profiler.so or the network plugin's profiler, if there is one.") \
    X(trace_dir, "WEFT_TRACE", TEXT, NULL, 0, 1023, "", "", \
      "A folder in which each process writes a timeline of its NCCL calls, for Perfetto. It is created if need be. `weft trace` joins the files.") \
    X(trace_bytes, "WEFT_TRACE_BYTES", BYTES, "1G", 4096, (int64_t)1 << 40, "", "", \
      "The size at which such a file takes no more calls.") \
    X(simd, "WEFT_SIMD", CHOICE, "auto", 0, 0, "auto none avx2 avx512", "", \
      "The widest instructions that CPU reductions may use.") \
    X(system_root, "WEFT_SYSTEM_ROOT", TEXT, NULL, 0, 1023, "", "", \
      "The folder under which health checks read /proc, /sys, /dev and /var, for a host that is mounted into a container.") \
    X(symmetric_bytes, "WEFT_SYMMETRIC_SIZE", SIZE, NULL, 0, (int64_t)1 << 40, "", "SHMEM_SYMMETRIC_SIZE SMA_SYMMETRIC_SIZE", \
      "The size of each PE's symmetric heap, all allocated at init. Unset: the heap grows as it is used. The largest value among the PEs counts.") \
    X(shmem_version, "WEFT_SHMEM_VERSION", TEXT, NULL, 0, 255, "", "SHMEM_VERSION SMA_VERSION", \
      "Any value makes PE 0 print the library's version at init.") \
    X(shmem_info, "WEFT_SHMEM_INFO", TEXT, NULL, 0, 255, "", "SHMEM_INFO SMA_INFO", \
      "Any value makes PE 0 print the version and the SHMEM settings at init.") \
    X(shmem_debug, "WEFT_SHMEM_DEBUG", TEXT, NULL, 0, 255, "", "SHMEM_DEBUG SMA_DEBUG", \
      "Any value makes each PE log where its symmetric memory is.") \
    X(nvshmem_heap_kind, "WEFT_NVSHMEM_HEAP_KIND", CHOICE, "device", 0, 0, "device vidmem sysmem", "NVSHMEM_HEAP_KIND", \
      "sysmem puts NVSHMEM's heap in pinned host memory, with a fixed size. The other two mean the GPU's memory.") \
    X(nvshmem_static_heap, "WEFT_NVSHMEM_STATIC_HEAP", INTEGER, "0", 0, 1, "", "NVSHMEM_DISABLE_CUDA_VMM", \
      "1 allocates all of NVSHMEM's heap at init. With 0 it grows as it is used.") \
    X(nvshmem_static_bytes, "WEFT_NVSHMEM_SYMMETRIC_SIZE", SIZE, "1G", 0, (int64_t)1 << 39, "", "NVSHMEM_SYMMETRIC_SIZE", \
      "What a program can allocate from an NVSHMEM heap that does not grow. The largest value among the PEs counts.") \
    X(nvshmem_most_bytes, "WEFT_NVSHMEM_MAX_SIZE", SIZE, NULL, 0, (int64_t)1 << 39, "", "NVSHMEM_MAX_MEMORY_PER_GPU", \
      "The same for one that grows. Unset: the memory of the smallest GPU.") \
    X(nvshmem_teams, "WEFT_NVSHMEM_MAX_TEAMS", INTEGER, "1024", 0, 65536, "", "NVSHMEM_MAX_TEAMS", \
      "The teams that a PE can be in at once, seven predefined ones included. Each takes 33 KiB of the heap. Smaller values count as 1024.") \
    X(nvshmem_no_mnnvl, "WEFT_NVSHMEM_DISABLE_MNNVL", INTEGER, "0", 0, 1, "", "NVSHMEM_DISABLE_MNNVL", \
      "1 is WEFT_MNNVL_ENABLE=0 for NVSHMEM alone.") \
    X(nvshmem_ibgda, "WEFT_NVSHMEM_IBGDA", INTEGER, "0", 0, 1, "", "NVSHMEM_IB_ENABLE_IBGDA", \
      "Changes nothing but a line in the log: kernels always write their own requests, and a CPU thread always hands them to the network.") \
    X(nvshmem_version, "WEFT_NVSHMEM_VERSION", INTEGER, "0", 0, 1, "", "NVSHMEM_VERSION", \
      "1 makes PE 0 print the library's version at init.") \
    X(nvshmem_info, "WEFT_NVSHMEM_INFO", INTEGER, "0", 0, 1, "", "NVSHMEM_INFO", \
      "1 makes PE 0 print the version and the NVSHMEM settings at init.") \
    X(queue_slots, "WEFT_QUEUE_SLOTS", INTEGER, "1024", 1, 1024, "", "", \
      "For tests: the descriptors that a GPU may have waiting for a proxy thread, rounded down to a power of two.") \
    X(direct_ranks, "WEFT_DIRECT_RANKS", INTEGER, "32", 1, 1000000, "", "", \
      "For tests: the largest communicator whose ranks all keep control connections to each other. Larger ones use trees. Rank 0's value counts.") \
    X(first_call, "WEFT_FIRST_CALL", INTEGER, "0", 0, INT64_MAX / 2, "", "", \
      "For tests: the number at which a communicator's counters start, to reach the wrap of their flags.")
/* clang-format on */

#define WF_UNSET (-1)

#define WF_INTEGER_FIELD(field, high) int64_t field;
#define WF_BYTES_FIELD WF_INTEGER_FIELD
#define WF_SIZE_FIELD WF_INTEGER_FIELD
#define WF_SECONDS_FIELD WF_INTEGER_FIELD
#define WF_CHOICE_FIELD WF_INTEGER_FIELD
#define WF_TEXT_FIELD(field, high) char field[((high) + 8) / 8 * 8]; /* so there is no padding */
#define WF_SETTING_FIELD(field, name, type, fallback, low, high, ...) WF_##type##_FIELD(field, high)

/* Holds no pointer, so it can be copied. */
struct wf_settings {
    WF_SETTINGS(WF_SETTING_FIELD)
};

struct wf_setting {
    const char *name;
    enum wf_setting_type type;
    const char *fallback; /* the default, or NULL for WF_UNSET */
    int64_t low, high;
    const char *choices, *aliases; /* words with one space between them */
    const char *help;
    size_t offset; /* of its field in struct wf_settings */
};

extern const struct wf_setting wf_setting_table[];
extern const size_t wf_setting_count;

/* The row of a field of struct wf_settings. */
#define WF_SETTING(field) wf_setting_at(offsetof(struct wf_settings, field))
const struct wf_setting *wf_setting_at(size_t offset);

/* Makes the aliases that start with NVSHMEM_ count. They are for that library alone, since NVIDIA's
 * may be beside Weft's NCCL. Call it before any thread reads a setting. */
void wf_settings_heed_nvshmem(void);

/* The row that has this name or alias, or NULL. */
const struct wf_setting *wf_setting_named(const char *variable);

/* Where a setting's value came from. The last three are as in struct wf_variable. */
struct wf_setting_source {
    char variable[48]; /* empty for the default */
    const char *text;
    enum wf_variable_origin origin;
    const char *place;
};

/* The earliest origin wins, and within it the name over its aliases. An empty variable counts as
 * unset. Like wf_setting_read, it sees files and the plugin only after wf_environment_start. */
struct wf_setting_source wf_setting_find(const struct wf_setting *setting);

/* The same, among the variables that `get` gives. */
struct wf_setting_source wf_setting_choose(const struct wf_setting *setting,
                                           struct wf_variable (*get)(const char *name));

/* `text`, or a stand-in if the setting is a secret. */
const char *wf_setting_show(const struct wf_setting *setting, const char *text);

#define WF_ALLOWED_BYTES 128

/* Describes the values that a setting takes. */
void wf_setting_allowed(const struct wf_setting *setting, char text[WF_ALLOWED_BYTES]);

/* Reads one setting into `field`: an int64_t, or `high` + 1 characters for a text. A bad value
 * leaves it unset and is an error that shows what is allowed, but in NCCL_DEBUG it means the
 * default. */
enum wf_cause wf_setting_read(const struct wf_setting *setting, void *field, struct wf_error *err);

/* Starts the environment if need be, and reads all of them. Call it on the program's own thread,
 * which may be calling setenv. */
enum wf_cause wf_settings_read(struct wf_settings *out, struct wf_error *err);
