/* memory/buffer.h: a block of this rank's own memory, which peers can map if the device allows. */
#pragma once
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
    int fd; /* WF_BUFFER_HOST only */
};

/* Rounds `bytes` up to whole granules. */
enum wf_cause wf_buffer_create(struct wf_buffer *out, const struct wf_device *device,
                               uint64_t bytes, struct wf_error *err);

/* A descriptor through which adapters can register a buffer on a GPU that offers DMA-BUF, for the
 * caller to close; or -1. */
int wf_buffer_dma_buf(const struct wf_buffer *buffer);

/* Takes a buffer of all zeros too. */
void wf_buffer_destroy(struct wf_buffer *buffer);
