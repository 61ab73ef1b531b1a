/* net/verbs_notes.c: landing the puts in notes. */
#include "net/verbs_notes.h"

#include <string.h>

/* Stops at a fence that holds. Sets *used to the bytes before that. */
static enum wf_cause land(const struct wf_note_reader *reader, struct wf_net *net, const char *row,
                          size_t bytes, size_t *used, struct wf_error *err)
{
    struct wf_note_head head;
    for (*used = 0; bytes - *used >= sizeof head; *used += sizeof head + head.bytes) {
        memcpy(&head, row + *used, sizeof head);
        if (head.bytes > bytes - *used - sizeof head || head.fenced_lane >= WF_VERBS_LANES ||
            (!head.fenced_lane && !wf_net_admits(net, head.offset, head.bytes)))
            break;
        if (!head.fenced_lane)
            wf_net_land(net, head.offset, row + *used + sizeof head, head.bytes);
        else if (reader->marks[head.fenced_lane] < head.offset)
            return WF_OK;
    }
    if (*used == bytes)
        return WF_OK;
    return wf_fail(err, WF_REMOTE, WF_THIS_RANK, "check that both run the same release of Weft",
                   "a write was malformed or lay outside the receiver's memory, and was refused");
}

enum wf_cause wf_note_read(struct wf_note_reader *reader, struct wf_net *net, const char *note,
                           size_t bytes, struct wf_error *err)
{
    size_t used = 0;
    if (reader->held.count == 0)
        WF_TRY(land(reader, net, note, bytes, &used, err));
    if (used == bytes)
        return WF_OK;
    if (!WF_ARRAY_RESERVE(reader->held, bytes - used))
        return wf_fail_memory(err, "room for flags that came before their data");
    memcpy(reader->held.items + reader->held.count, note + used, bytes - used);
    reader->held.count += bytes - used;
    return WF_OK;
}

enum wf_cause wf_note_count_mark(struct wf_note_reader *reader, struct wf_net *net, int lane,
                                 struct wf_error *err)
{
    size_t used;
    reader->marks[lane]++;
    if (reader->held.count == 0)
        return WF_OK;
    WF_TRY(land(reader, net, reader->held.items, reader->held.count, &used, err));
    reader->held.count -= used;
    memmove(reader->held.items, reader->held.items + used, reader->held.count);
    return WF_OK;
}
