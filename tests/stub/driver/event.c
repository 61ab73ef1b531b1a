/* event.c: events, inside captures and outside. */
#include "stub.h"

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    CALL(IN_CONTEXT);
    if (flags & ~(unsigned)(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING))
        return MISUSE(CUDA_ERROR_INVALID_VALUE, "unknown flags %#x", flags);
    *event = object_create(EVENT, sizeof **event, context_current());
    (*event)->timed = !(flags & CU_EVENT_DISABLE_TIMING);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent event)
{
    CALL(UNDOES);
    TRY(object_check(event, EVENT));
    operation_assign(&event->recorded, NULL);
    list_clear(&event->frontier);
    object_destroy(event);
    return CUDA_SUCCESS;
}

static CUresult record(CUevent event, CUstream stream, bool external)
{
    TRY(object_check(event, EVENT));
    TRY(stream_open(&stream));
    if (event->object.context != stream->object.context)
        return MISUSE(CUDA_ERROR_INVALID_HANDLE, "the event and the stream differ in context");
    if (external && !stream->capture)
        return MISUSE(CUDA_ERROR_ILLEGAL_STATE, "an external record needs a capture");
    struct action marker = { .type = NOTHING, .context = stream->object.context };
    if (external) {
        capture_add(stream, &marker)->records = event;
        return CUDA_SUCCESS;
    }
    event->capture = stream->capture;
    list_clear(&event->frontier);
    list_merge(&event->frontier, stream->frontier.items, stream->frontier.count);
    if (!stream->capture) {
        stream_enqueue(stream, &marker);
        operation_assign(&event->recorded, stream->last);
    }
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    CALL(0);
    return record(event, stream, false);
}

CUresult cuEventRecordWithFlags(CUevent event, CUstream stream, unsigned flags)
{
    CALL(0);
    return record(event, stream, flags == CU_EVENT_RECORD_EXTERNAL);
}

/* A stream that is not capturing joins the event's capture. */
static CUresult wait_for_captured(CUstream stream, CUevent event)
{
    if (event->capture->ended)
        return MISUSE(CUDA_ERROR_CAPTURED_EVENT, "the event's capture is over");
    if (stream == stream->object.context->legacy)
        return capture_break(event->capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                             "the legacy stream cannot join a capture");
    if (stream->capture && stream->capture != event->capture)
        return capture_break(stream->capture, CUDA_ERROR_STREAM_CAPTURE_MERGE,
                             "the event belongs to another capture");
    if (!stream->capture)
        capture_join(event->capture, stream);
    list_merge(&stream->frontier, event->frontier.items, event->frontier.count);
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
    CALL(0);
    TRY(object_check(event, EVENT));
    TRY(stream_open(&stream));
    struct action marker = { .type = NOTHING, .context = stream->object.context };
    if (flags == CU_EVENT_WAIT_EXTERNAL && stream->capture) {
        capture_add(stream, &marker)->waits = event;
        return CUDA_SUCCESS;
    }
    if (flags)
        return MISUSE(CUDA_ERROR_ILLEGAL_STATE, "flags %#x are invalid here", flags);
    if (event->capture)
        return wait_for_captured(stream, event);
    if (!event->recorded)
        return CUDA_SUCCESS;
    if (stream->capture)
        return capture_break(stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
                             "a capturing stream waits for work outside its capture");
    struct operation *operation = operation_create(&marker);
    operation_follow(operation, event->recorded);
    stream_append(stream, operation);
    return CUDA_SUCCESS;
}

static CUresult query(CUevent event)
{
    TRY(object_check(event, EVENT));
    if (event->capture)
        return capture_break(event->capture, CUDA_ERROR_CAPTURED_EVENT,
                             "the event was last recorded in a capture");
    return !event->recorded || event->recorded->done ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventQuery(CUevent event)
{
    CALL(UNSAFE);
    return query(event);
}

CUresult cuEventSynchronize(CUevent event)
{
    CALL(UNSAFE);
    CUresult state = query(event);
    if (state != CUDA_ERROR_NOT_READY)
        return state;
    operation_wait(event->recorded);
    return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *elapsed_ms, CUevent start, CUevent end)
{
    CALL(0);
    TRY(query(start));
    TRY(query(end));
    if (!start->timed || !end->timed || !start->recorded || !end->recorded)
        return MISUSE(CUDA_ERROR_INVALID_HANDLE, "both events must be timed and recorded");
    *elapsed_ms = (float)(int64_t)(end->recorded->done_ns - start->recorded->done_ns) / 1e6f;
    return CUDA_SUCCESS;
}
