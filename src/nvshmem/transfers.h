/* nvshmem/transfers.h: puts and gets, as host and stream calls like those of nvshmem/calls.h. */
#pragma once
#include "nvshmem/launch.h"

/* The local side may be any memory of the host's or of this GPU's. */
void wf_nv_transfer(struct wf_nv_place place, struct wf_nvshmem_transfer_arguments *arguments);

/* The same within a call that is open already, and without its wait. */
void wf_nv_queue_transfer(struct wf_nv_place place, struct wf_nvshmem_transfer_arguments *a);

/* Gets one element of at most 8 bytes, and waits for it. */
void wf_nv_get_element(struct wf_nv_place place, void *to, const void *from, uint32_t bytes,
                       int pe);
