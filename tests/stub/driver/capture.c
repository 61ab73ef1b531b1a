/* capture.c: stream capture, and the calls that it forbids. */
#include "stub.h"

static struct list captures; /* those in progress */
static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

CUresult capture_break(struct capture *capture, CUresult code, const char *why)
{
    capture->invalid = true;
    return MISUSE(code, "%s", why);
}

static bool forbids_unsafe_calls(const struct capture *capture)
{
    if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return false;
    if (pthread_equal(capture->thread, pthread_self()))
        return capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
           capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

CUresult capture_check_unsafe_call(void)
{
    CUresult code = CUDA_SUCCESS;
    EACH (struct capture, capture, captures)
        if (forbids_unsafe_calls(capture))
            code = capture_break(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                                 "not allowed during a capture, unless the thread is relaxed");
    return code;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    CALL(UNDOES);
    if ((unsigned)*mode > CU_STREAM_CAPTURE_MODE_RELAXED)
        return MISUSE(CUDA_ERROR_INVALID_VALUE, "there is no mode %d", *mode);
    CUstreamCaptureMode previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}

void capture_join(struct capture *capture, CUstream stream)
{
    stream->capture = capture;
    list_add(&capture->streams, stream);
}

CUgraphNode capture_add(CUstream stream, const struct action *action)
{
    CUgraphNode node = graph_add(stream->capture->graph, action, &stream->frontier);
    list_clear(&stream->frontier);
    list_add(&stream->frontier, node);
    return node;
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode)
{
    CALL(0);
    TRY(stream_resolve(&stream));
    if (stream == stream->object.context->legacy)
        return MISUSE(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the legacy stream cannot capture");
    if (stream->capture)
        return MISUSE(CUDA_ERROR_ILLEGAL_STATE, "the stream is capturing already");
    CUgraph graph = graph_create();
    graph->capture = (struct capture){ .id = graph->object.id,
                                       .graph = graph,
                                       .origin = stream,
                                       .mode = mode,
                                       .thread = pthread_self() };
    capture_join(&graph->capture, stream);
    list_add(&captures, &graph->capture);
    return CUDA_SUCCESS;
}

/* Whether the origin has waited for all that the other streams captured. */
static bool all_joined(const struct capture *capture)
{
    struct list order = { 0 };
    bool joined = true;
    EACH (struct CUgraphNode_st, node, capture->origin->frontier)
        graph_visit(node, &order);
    EACH (struct CUstream_st, stream, capture->streams)
        EACH (struct CUgraphNode_st, node, stream->frontier)
            joined &= node->visited;
    graph_forget_visits(capture->graph);
    list_clear(&order);
    return joined;
}

static CUresult judge(const struct capture *capture)
{
    if (capture->invalid)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
        !pthread_equal(capture->thread, pthread_self()))
        return MISUSE(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture");
    if (!all_joined(capture))
        return MISUSE(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "a stream has not joined the origin");
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
    CALL(0);
    TRY(stream_resolve(&stream));
    struct capture *capture = stream->capture;
    if (!capture)
        return MISUSE(CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
    if (capture->origin != stream)
        return capture_break(capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED,
                             "the capture began on another stream");
    CUresult verdict = judge(capture);
    EACH (struct CUstream_st, member, capture->streams) {
        member->capture = NULL;
        list_clear(&member->frontier);
    }
    list_clear(&capture->streams);
    list_remove(&captures, capture);
    capture->ended = true;
    *graph = verdict ? NULL : capture->graph;
    if (verdict)
        graph_destroy(capture->graph);
    return verdict;
}

static CUresult read_status(CUstream *stream, CUstreamCaptureStatus *status)
{
    TRY(stream_resolve(stream));
    if (stream_implicit_capture(*stream))
        return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    const struct capture *capture = (*stream)->capture;
    *status = !capture           ? CU_STREAM_CAPTURE_STATUS_NONE
              : capture->invalid ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                 : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
    CALL(0);
    return read_status(&stream, status);
}

CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                   CUgraph *graph, const CUgraphNode **frontier, size_t *count)
{
    CALL(0);
    TRY(read_status(&stream, status));
    if (*status != CU_STREAM_CAPTURE_STATUS_ACTIVE)
        return CUDA_SUCCESS;
    if (id)
        *id = stream->capture->id;
    if (graph)
        *graph = stream->capture->graph;
    if (frontier)
        *frontier = (const CUgraphNode *)stream->frontier.items;
    if (count)
        *count = stream->frontier.count;
    return CUDA_SUCCESS;
}

CUresult cuStreamUpdateCaptureDependencies(CUstream stream, CUgraphNode *nodes, size_t count,
                                           unsigned flags)
{
    CALL(0);
    TRY(stream_open(&stream));
    if (!stream->capture)
        return MISUSE(CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
    TRY(graph_check_nodes(stream->capture->graph, nodes, count));
    struct list frontier = { 0 };
    if (flags == CU_STREAM_ADD_CAPTURE_DEPENDENCIES)
        list_merge(&frontier, stream->frontier.items, stream->frontier.count);
    list_merge(&frontier, (void *const *)nodes, count);
    list_clear(&stream->frontier);
    stream->frontier = frontier;
    return CUDA_SUCCESS;
}
