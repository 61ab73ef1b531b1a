/* fuzz/trace.c: a line of a trace that is taken stays JSON when it is given another place. */
#include "base/json_read.h"
#include "fuzz.h"
#include "trace/event.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    char *line = fuzz_text(data, bytes), *moved;
    struct wf_trace_event event;
    struct wf_json_document document;
    struct wf_error err;
    if (wf_trace_event_read(&event, line, strlen(line))) {
        assert(event.track >= 0 && event.ns < INT64_MAX);
        assert(event.role != WF_TRACE_IS_MEETING || event.meeting.end_ns > event.ns);
        assert(asprintf(&moved, "{\"pid\":1,\"tid\":2,\"ts\":3.000,%s", event.rest) > 0);
        assert(wf_json_read(&document, moved, strlen(moved), &err) == WF_OK);
        wf_json_document_destroy(&document);
        free(moved);
    }
    free(line);
    return 0;
}
