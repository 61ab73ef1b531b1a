/* memory/buffer.h: a block of this rank's own memory, which peers can map if the device allows. */
#pragma once
#include <stdatomic.h>

#include "memory/segment.h"

enum wf_buffer_kind {
    WF_BUFFER_HOST,
    WF_BUFFER_SHAREABLE,
    WF_BUFFER_PLAIN, /* on a GPU without VMM; freeing it waits for all kernels */
};

struct wf_buffer {
    char *base;
    uint64_t bytes;
    enum wf_buffer_kind kind;
    int fd;              /* WF_BUFFER_HOST only */
    atomic_int *holders; /* or NULL, if it has never had a second */
};

/* Rounds `bytes` up to whole granules. */
enum wf_cause wf_buffer_create(struct wf_buffer *out, const struct wf_device *device,
                               uint64_t bytes, struct wf_error *err);

/* A descriptor through which adapters can register a buffer on a GPU that offers DMA-BUF, for the
 * caller to close; or -1. */
int wf_buffer_dma_buf(const struct wf_buffer *buffer);

/* Gives a second owner of the same memory, which lasts until both are destroyed, on any threads. */
enum wf_cause wf_buffer_hold(struct wf_buffer *out, struct wf_buffer *buffer, struct wf_error *err);

/* Takes a buffer of all zeros too. */
void wf_buffer_destroy(struct wf_buffer *buffer);
