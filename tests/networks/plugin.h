/* plugin.h: a network plugin on TCP that takes every liberty which the interface allows.
 *
 * It puts off connections and requests, reads a send's bytes late, calls the send done while they
 * are still in this process, serves connections in any order, and fills a receive's buffer with
 * junk until it is done. Closing a connection with a request open breaks all the others. It aborts
 * if its caller breaks a rule. It may take GPU memory (gpu_memory.h), where a receive's bytes show
 * only once its flush is done. With the word forced in TEST_POINTERS, it demands such flushes.
 *
 * TEST_MISCHIEF (mischief.h) may name a function, which then fails, or one of: corrupt, swallow,
 * no_device, offload, hollow, small, leave; or for GPU memory: blind, astray, stuck, short. */
#pragma once
#include "net/plugin_abi.h"

#define SYSTEM_ERROR 2

extern _Atomic wf_plugin_logger logger;

/* Whether `call` should fail now, in which case it has logged a warning. */
int refusal(const char *call);

int wire_listen(void *handle, void **listener);
int wire_connect(void *handle, void **sender);
int wire_accept(void *listener, void **receiver, void **for_kernels);
int wire_register(void *connection, void *data, size_t bytes, int kind, void **region);
int wire_register_dma_buf(void *connection, void *data, size_t bytes, int kind, uint64_t offset,
                          int dma_buf, void **region);
int wire_deregister(void *connection, void *region);
int wire_send(void *sender, void *data, size_t bytes, int tag, void *region, void **request);
int wire_receive(void *receiver, int count, void **data, size_t *bytes, int *tags, void **regions,
                 void **request);
int wire_flush(void *receiver, int count, void **data, int *bytes, void **regions, void **request);
int wire_test(void *request, int *done, int *sizes);
int wire_close(void *connection);

#define SMALL_BYTES 3000 /* the largest message, with the mischief "small" */
