/* observe/profiler_abi.h: versions 1 to 5 of NCCL's interface for profilers, as far as Weft has the
 * events. Results are NCCL's codes. */
#pragma once
#include "base/plugin.h"
#include "base/portable.h"

/* Bits of a plugin's mask. */
enum wf_event_type {
    WF_EVENT_GROUP = 1 << 0,
    WF_EVENT_COLLECTIVE = 1 << 1,
    WF_EVENT_TRANSFER = 1 << 2,
    WF_EVENT_PROXY_OPERATION = 1 << 3,
    WF_EVENT_PROXY_STEP = 1 << 4,
    WF_EVENT_CHANNEL = 1 << 6, /* from version 3 */
    WF_EVENT_NETWORK = 1 << 7,
    WF_EVENT_GROUP_API = 1 << 8, /* the rest from version 5 */
    WF_EVENT_COLLECTIVE_API = 1 << 9,
    WF_EVENT_TRANSFER_API = 1 << 10,
    WF_EVENT_LAUNCH = 1 << 11,
};

enum wf_event_state {
    WF_STATE_CHANNEL_STOPS = 22, /* from version 4 */
    WF_STATE_GROUP_HAS_STARTED,
    WF_STATE_GROUP_IS_ENDING,
};

union wf_state_arguments {
    uint64_t timer_ns;
    uint64_t room[2];
};

/* Up to version 3, each call names its communicator. */
struct wf_event_owner {
    const char *name;
    uint64_t id;
};

struct wf_collective_v1 {
    struct wf_event_owner owner;
    uint64_t sequence;
    uint8_t function;
    const void *in;
    void *out;
    size_t count;
    int root;
    uint8_t type;
    uint32_t op;
    size_t traffic_bytes;
    uint8_t channels, warps, algorithm, protocol;
    int on_collnet, on_nvls;
};

struct wf_transfer_v1 {
    struct wf_event_owner owner;
    uint8_t function;
    const void *buffer;
    uint8_t type;
    size_t count;
    int peer;
};

/* From version 2, a collective is what was asked, and then how it runs. */
struct wf_event_request {
    uint64_t sequence;
    const char *function;
    const void *in;
    void *out;
    size_t count;
    int root;
    const char *type;
};

struct wf_event_manner {
    uint8_t channels, warps;
    const char *algorithm, *protocol;
};

struct wf_event_transfer {
    const char *function;
    const void *buffer;
    const char *type;
    size_t count;
    int peer;
    uint8_t channels; /* from version 4; padding before */
};

/* Before version 5 the type is the first byte, which is the same place on a little-endian machine.
 */
struct wf_event {
    uint64_t type;
    void *parent;
    int rank;
    union {
        struct wf_collective_v1 collective_v1;
        struct wf_transfer_v1 transfer_v1;
        struct {
            struct wf_event_owner owner;
            struct wf_event_request request;
            size_t traffic_bytes;
            struct wf_event_manner manner;
        } collective_v2;
        struct {
            struct wf_event_owner owner;
            struct wf_event_request request;
            struct wf_event_manner manner;
        } collective_v3;
        struct {
            struct wf_event_owner owner;
            struct wf_event_transfer transfer;
        } transfer_v2;
        struct {
            struct wf_event_request request;
            struct wf_event_manner manner;
            void *group; /* from version 5 */
        } collective;
        struct {
            struct wf_event_transfer transfer;
            void *group; /* from version 5 */
        } transfer;
        struct {
            uint8_t number;
            uint64_t timer_ns; /* from version 4 */
        } channel;
        struct {
            bool captured;
            int depth;
        } group_api;
        struct {
            const char *function;
            size_t count;
            const char *type;
            int root;
            void *stream;
            bool captured;
        } collective_api;
        struct {
            const char *function;
            size_t count;
            const char *type;
            void *stream;
            bool captured;
        } transfer_api;
        void *launch_stream;
    };
};

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "see struct wf_event");

struct wf_profiler_table {
    const char *name;
    union {
        int (*v1)(void **context, int *mask); /* to version 3 */
        int (*v4)(void **context, int *mask, const char *name, uint64_t id, int hosts, int ranks,
                  int rank, wf_plugin_logger log);
        int (*v5)(void **context, uint64_t id, int *mask, const char *name, int hosts, int ranks,
                  int rank, wf_plugin_logger log);
    } init;
    int (*start)(void *context, void **handle, struct wf_event *event);
    int (*stop)(void *handle);
    int (*note)(void *handle, int state, union wf_state_arguments *arguments);
    int (*finalize)(void *context);
};
