/* base/nccl_variables.c: the variables that NCCL documents, and others that are often set. */
#include "base/nccl_variables.h"

#include <string.h>

#include "base/portable.h"

#define ALGORITHMS "Weft's cost model chooses among its algorithms, within NCCL_ALGO and NCCL_PROTO"
#define BLOCKS "Weft shapes its kernels itself, and NCCL_MAX_CTAS bounds them"
#define BUFFERS "WEFT_STAGING_BYTES sizes Weft's buffers, and it cuts messages itself"
#define PATHS \
    "Weft tests the paths of a host at init, and NCCL_P2P_DISABLE=1 avoids the direct ones"
#define SHM "the ranks of a host always share memory, unless their values of NCCL_HOSTID differ"
#define CUMEM "Weft uses the driver's virtual memory calls wherever they work"
#define TOPOLOGY "Weft neither reads nor writes topology files"
#define GPUDIRECT "NCCL_NET_GDR_LEVEL alone decides about GPUDirect, in both directions"
#define NICS "each rank takes the ports nearest to it, among those of NCCL_IB_HCA"
#define GID "NCCL_IB_GID_INDEX is the only way to choose a port's address"
#define VERBS "Weft's use of verbs has no such option"
#define SOCKETS "WEFT_SOCKETS and WEFT_PROXY_THREADS set the numbers of connections and threads"
#define PATIENCE "WEFT_INIT_TIMEOUT and WEFT_PEER_TIMEOUT say how long ranks wait for each other"
#define MEETING "ranks meet by Weft's own protocol, on the interfaces of NCCL_SOCKET_IFNAME"
#define COLLNET "Weft does not reduce in network switches"
#define CLIQUES "Weft takes the NVLink domains that the driver reports"
#define REGISTRATION "only windows change how a buffer is reached"
#define LAUNCHES "Weft has one way to launch and order its kernels"
#define SHARING "each communicator has resources of its own"
#define CHECKS "arguments are always checked, and NCCL_CHECK_POINTERS adds buffers"
#define ONE_GPU "ranks may always share a GPU"
#define THREADS "Weft always names its threads, and leaves their CPUs to the launcher"
#define TIMES "log lines carry no time"
#define PYTORCH "it is PyTorch that reads it"
#define IMAGES "container images set it to say what they hold"

const struct wf_nccl_variable wf_nccl_variables[] = {
    /* These differ. */
    { "NCCL_DEBUG", "the log goes to stderr, each line starts with Weft's own prefix, and failures "
                    "are logged even when it is unset" },
    { "NCCL_DEBUG_FILE",
      "failures also go to stderr, and processes that share a file do not overwrite each other" },
    { "NCCL_DEBUG_SUBSYS", "under some topics only plugins log" },
    { "NCCL_CONF_FILE", "spaces, quotes, export and comments after a value are understood, and "
                        "none reads no file at all" },
    { "NCCL_MAX_NCHANNELS", "it is another name for NCCL_MAX_CTAS" },
    { "NCCL_P2P_DISABLE", "data goes through pinned host memory, even with NCCL_SHM_DISABLE=1" },
    { "NCCL_MNNVL_ENABLE",
      "1 is the same as 2, so init falls back to the network if NVLink fails its test" },
    { "NCCL_CROSS_NIC", "1 is the same as 2" },
    { "NCCL_NET", "libfabric names Weft's own back end, and plugin any plugin" },
    { "NCCL_NET_PLUGIN", "only versions 8 to 11 are loaded" },
    { "NCCL_ALGO", "the names stand for algorithms of Weft's own, and where none of them can carry "
                   "a call, Weft chooses" },
    { "NCCL_PROTO", "the names stand for protocols of Weft's own" },
    { "NCCL_NVLS_ENABLE", "1 only warns if there is no multicast" },

    /* These have no effect. */
    { "NCCL_PAT_ENABLE", ALGORITHMS },
    { "NCCL_LL_THRESHOLD", ALGORITHMS },
    { "NCCL_TREE_THRESHOLD", ALGORITHMS },
    { "NCCL_SINGLE_RING_THRESHOLD", ALGORITHMS },
    { "NCCL_P2P_LL_THRESHOLD", ALGORITHMS },
    { "NCCL_THREAD_THRESHOLDS", ALGORITHMS },
    { "NCCL_LL128_C2C", ALGORITHMS },
    { "NCCL_SYM_KERNEL", ALGORITHMS },
    { "NCCL_SYM_GIN_KERNELS_ENABLE", ALGORITHMS },
    { "NCCL_NET_OVERHEAD", ALGORITHMS },
    { "NCCL_MIN_CTAS", BLOCKS },
    { "NCCL_MIN_NCHANNELS", BLOCKS },
    { "NCCL_MIN_NRINGS", BLOCKS },
    { "NCCL_MAX_NRINGS", BLOCKS },
    { "NCCL_MIN_P2P_NCHANNELS", BLOCKS },
    { "NCCL_MAX_P2P_NCHANNELS", BLOCKS },
    { "NCCL_NCHANNELS_PER_NET_PEER", BLOCKS },
    { "NCCL_NVLS_NCHANNELS", BLOCKS },
    { "NCCL_SYM_CTAS", BLOCKS },
    { "NCCL_NTHREADS", BLOCKS },
    { "NCCL_LL128_NTHREADS", BLOCKS },
    { "NCCL_CGA_CLUSTER_SIZE", BLOCKS },
    { "NCCL_CTA_POLICY", BLOCKS },
    { "NCCL_MEM_SYNC_DOMAIN", BLOCKS },
    { "NCCL_SET_STACK_SIZE", BLOCKS },
    { "NCCL_BUFFSIZE", BUFFERS },
    { "NCCL_LL_BUFFSIZE", BUFFERS },
    { "NCCL_LL128_BUFFSIZE", BUFFERS },
    { "NCCL_CHUNK_SIZE", BUFFERS },
    { "NCCL_P2P_NET_CHUNKSIZE", BUFFERS },
    { "NCCL_P2P_NVL_CHUNKSIZE", BUFFERS },
    { "NCCL_P2P_PCI_CHUNKSIZE", BUFFERS },
    { "NCCL_NVLS_CHUNKSIZE", BUFFERS },
    { "NCCL_NVLSTREE_MAX_CHUNKSIZE", BUFFERS },
    { "NCCL_NET_SHARED_BUFFERS", BUFFERS },
    { "NCCL_NET_SHARED_COMMS", BUFFERS },
    { "NCCL_ALLOC_P2P_NET_LL_BUFFERS", BUFFERS },
    { "NCCL_WORK_FIFO_BYTES", BUFFERS },
    { "NCCL_P2P_LEVEL", PATHS },
    { "NCCL_P2P_DIRECT_DISABLE", PATHS },
    { "NCCL_P2P_USE_CUDA_MEMCPY", PATHS },
    { "NCCL_IGNORE_DISABLED_P2P", PATHS },
    { "NCCL_NVB_DISABLE", PATHS },
    { "NCCL_SHM_DISABLE", SHM },
    { "NCCL_CUMEM_ENABLE", CUMEM },
    { "NCCL_CUMEM_HOST_ENABLE", CUMEM },
    { "NCCL_TOPO_FILE", TOPOLOGY },
    { "NCCL_TOPO_DUMP_FILE", TOPOLOGY },
    { "NCCL_TOPO_DUMP_FILE_RANK", TOPOLOGY },
    { "NCCL_GRAPH_FILE", TOPOLOGY },
    { "NCCL_GRAPH_DUMP_FILE", TOPOLOGY },
    { "NCCL_GRAPH_DUMP_FILE_RANK", TOPOLOGY },
    { "NCCL_NET_GDR_READ", GPUDIRECT },
    { "NCCL_NET_GDR_C2C", GPUDIRECT },
    { "NCCL_IB_CUDA_SUPPORT", GPUDIRECT },
    { "NCCL_IB_DATA_DIRECT", VERBS },
    { "NCCL_GDRCOPY_ENABLE", "the flags of the network are in host memory" },
    { "NCCL_GDR_FLUSH_DISABLE", "writes to a GPU are flushed wherever it needs that" },
    { "NCCL_PXN_DISABLE", NICS },
    { "NCCL_PXN_C2C", NICS },
    { "NCCL_P2P_PXN_LEVEL", NICS },
    { "NCCL_NETDEVS_POLICY", NICS },
    { "NCCL_IB_MERGE_NICS", NICS },
    { "NCCL_IB_MERGE_VFS", NICS },
    { "NCCL_NET_MERGE_LEVEL", NICS },
    { "NCCL_NET_MERGE_POLICY", NICS },
    { "NCCL_NET_FORCE_MERGE", NICS },
    { "NCCL_IB_ADDR_FAMILY", GID },
    { "NCCL_IB_ADDR_RANGE", GID },
    { "NCCL_IB_ROCE_VERSION_NUM", GID },
    { "NCCL_IB_ROUTABLE_FLID_GID_INDEX", GID },
    { "NCCL_IB_ADAPTIVE_ROUTING", VERBS },
    { "NCCL_IB_AR_THRESHOLD", VERBS },
    { "NCCL_IB_ECE_ENABLE", VERBS },
    { "NCCL_IB_FIFO_TC", VERBS },
    { "NCCL_IB_OOO_RQ", VERBS },
    { "NCCL_IB_PCI_RELAXED_ORDERING", VERBS },
    { "NCCL_IB_PKEY", VERBS },
    { "NCCL_IB_RETURN_ASYNC_EVENTS", VERBS },
    { "NCCL_IB_SPLIT_DATA_ON_QPS", VERBS },
    { "NCCL_IB_USE_INLINE", VERBS },
    { "NCCL_SOCKET_NTHREADS", SOCKETS },
    { "NCCL_NSOCKS_PERTHREAD", SOCKETS },
    { "NCCL_SOCKET_RETRY_CNT", PATIENCE },
    { "NCCL_SOCKET_RETRY_SLEEP_MSEC", PATIENCE },
    { "NCCL_SOCKET_POLL_TIMEOUT_MSEC", PATIENCE },
    { "NCCL_RAS_TIMEOUT_FACTOR", PATIENCE },
    { "NCCL_OOB_NET_ENABLE", MEETING },
    { "NCCL_OOB_NET_IFNAME", MEETING },
    { "NCCL_SOCKET_MAGIC", MEETING },
    { "NCCL_UID_STAGGER_RATE", MEETING },
    { "NCCL_UID_STAGGER_THRESHOLD", MEETING },
    { "NCCL_IPC_USE_ABSTRACT_SOCKET", MEETING },
    { "NCCL_RUNTIME_CONNECT", MEETING },
    { "NCCL_IGNORE_NET_MISMATCH", MEETING },
    { "NCCL_COLLNET_ENABLE", COLLNET },
    { "NCCL_COLLNET_NODE_THRESHOLD", COLLNET },
    { "NCCL_IGNORE_COLLNET_MISMATCH", COLLNET },
    { "NCCL_MNNVL_UUID", CLIQUES },
    { "NCCL_MNNVL_CLIQUE_ID", CLIQUES },
    { "NCCL_GRAPH_REGISTER", REGISTRATION },
    { "NCCL_LOCAL_REGISTER", REGISTRATION },
    { "NCCL_LEGACY_CUDA_REGISTER", REGISTRATION },
    { "NCCL_LAUNCH_MODE", LAUNCHES },
    { "NCCL_LAUNCH_ORDER_IMPLICIT", LAUNCHES },
    { "NCCL_LAUNCH_RACE_FATAL", LAUNCHES },
    { "NCCL_GRAPH_STREAM_ORDERING", LAUNCHES },
    { "NCCL_GROUP_CUDA_STREAM", LAUNCHES },
    { "NCCL_COMM_SPLIT_SHARE_RESOURCES", SHARING },
    { "NCCL_COMM_SHRINK_SHARE_RESOURCES", SHARING },
    { "NCCL_CHECKS_DISABLE", CHECKS },
    { "NCCL_CHECK_MODE", CHECKS },
    { "NCCL_MULTI_RANK_GPU_ENABLE", ONE_GPU },
    { "NCCL_SET_THREAD_NAME", THREADS },
    { "NCCL_IGNORE_CPU_AFFINITY", THREADS },
    { "NCCL_PROXY_CPUSET", THREADS },
    { "NCCL_DEBUG_TIMESTAMP_FORMAT", TIMES },
    { "NCCL_DEBUG_TIMESTAMP_LEVELS", TIMES },
    { "NCCL_ASYNC_ERROR_HANDLING", PYTORCH },
    { "NCCL_BLOCKING_WAIT", PYTORCH },
    { "NCCL_DESYNC_DEBUG", PYTORCH },
    { "NCCL_ENABLE_TIMING", PYTORCH },
    { "NCCL_VERSION", IMAGES },
};
const size_t wf_nccl_variable_count = WF_LENGTH(wf_nccl_variables);

const struct wf_nccl_variable *wf_nccl_variable_named(const char *name)
{
    for (size_t i = 0; i < wf_nccl_variable_count; i++)
        if (strcmp(wf_nccl_variables[i].name, name) == 0)
            return &wf_nccl_variables[i];
    return NULL;
}
