/* observe/trace_file.h: turning slices into the lines of a process's trace file. One thread at a
 * time uses it, and it may block. */
#pragma once
#include <stdio.h>

#include "base/error.h"
#include "diag/report.h"

/* One rank of a communicator, as its slices know it. */
struct wf_trace_owner {
    uint64_t id;
    int rank;
    char name[WF_NAME_BYTES];
    int *tracks; /* wf_trace_tracks(ranks) of them: 0, or the number that the file has given it */
};

/* A sender's track is WF_TRANSFER_TRACKS + 2 x peer, and the receiver's is the next. */
enum { WF_LAUNCH_TRACK, WF_COLLECTIVE_TRACK, WF_TRANSFER_TRACKS };

static inline size_t wf_trace_tracks(int ranks)
{
    return WF_TRANSFER_TRACKS + 2 * (size_t)ranks;
}

struct wf_slice {
    struct wf_trace_owner *owner;
    uint64_t begin_ns, end_ns;     /* one is 0 if the slice is written in two halves */
    uint64_t number;               /* of the call; for a launch, how many it has */
    struct wf_signature signature; /* unless it is a launch */
    uint16_t track;
    uint8_t method, channels;
    bool failed, captured;
};

struct wf_trace_file {
    int fd, pid, tracks;
    uint64_t bytes, most_bytes; /* the first leaves out the closing bracket */
};

/* Makes the folder if need be. `rank` names the process. */
enum wf_cause wf_trace_file_create(struct wf_trace_file *out, const char *folder, int rank,
                                   uint64_t most_bytes, struct wf_error *err);

/* Appends the slices, and a mark if some were `lost`. After an error the file is still whole. */
enum wf_cause wf_trace_file_append(struct wf_trace_file *file, const struct wf_slice *slices,
                                   size_t count, uint64_t lost, struct wf_error *err);

void wf_trace_file_destroy(struct wf_trace_file *file);
