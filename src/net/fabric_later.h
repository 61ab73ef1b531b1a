/* net/fabric_later.h: what GPUDirect needs of releases of libfabric that are later than its headers
 * may be. The library that is found at run time decides whether they are used. */
#pragma once
#include <assert.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#define WF_FI_GPU_API FI_VERSION(1, 18)
#define WF_FI_OPT_CUDA_API_PERMITTED 10

#define WF_FI_DMA_BUF_API FI_VERSION(1, 20)
#define WF_FI_MR_DMABUF (1ULL << 40)

/* With that flag, `mr_iov` points to one of these. */
struct wf_fi_dma_buf {
    int fd;
    uint64_t offset;
    size_t bytes;
    void *base; /* the address of offset 0 */
};

/* A library reads the fields of its own release. */
struct wf_fi_mr_attr {
    struct fi_mr_attr known;
    uint64_t later[8];
};

#ifdef FI_MR_DMABUF
static_assert(WF_FI_MR_DMABUF == FI_MR_DMABUF &&
                  WF_FI_OPT_CUDA_API_PERMITTED == FI_OPT_CUDA_API_PERMITTED,
              "the constants are libfabric's");
static_assert(sizeof(struct wf_fi_dma_buf) == sizeof(struct fi_mr_dmabuf) &&
                  offsetof(struct wf_fi_dma_buf, offset) == offsetof(struct fi_mr_dmabuf, offset) &&
                  offsetof(struct wf_fi_dma_buf, bytes) == offsetof(struct fi_mr_dmabuf, len) &&
                  offsetof(struct fi_mr_attr, dmabuf) == offsetof(struct fi_mr_attr, mr_iov),
              "the layouts are libfabric's");
#endif
