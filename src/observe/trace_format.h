/* observe/trace_format.h: the layout of a trace file, which docs/tracing.md describes.
 *
 * It is an array of Chrome's trace events with one event on each line, and before each event the
 * array's bracket or a comma. So any whole number of lines lacks at most the closing bracket. */
#pragma once
#include <inttypes.h>

#define WF_TRACE_VERSION 1

/* The name of the first event, whose arguments hold the version and describe the clock. */
#define WF_TRACE_HEAD "weft_trace"

/* How every event starts: a process, a track, and microseconds with three decimals. */
#define WF_TRACE_PLACE "{\"pid\":%d,\"tid\":%d,\"ts\":%" PRIu64 ".%03u,"
