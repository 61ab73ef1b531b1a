/* net/verbs_notes.c: landing the puts in notes. */
#include "net/verbs_notes.h"

#include <string.h>

/* `record` is the head and its bytes. */
static enum wf_cause land_put(struct wf_note_reader *reader, struct wf_net *net,
                              struct wf_note_head head, const char *record, struct wf_error *err)
{
    struct wf_note_dam *dam = reader->dam;
    size_t bytes = sizeof head + head.bytes;
    if (dam->finished == dam->wanted) {
        wf_net_land(net, head.offset, record + sizeof head, head.bytes);
        return WF_OK;
    }
    if (!WF_ARRAY_RESERVE(dam->held, bytes))
        return wf_fail_memory(err, "room for flags that wait for a flush");
    memcpy(dam->held.items + dam->held.count, record, bytes);
    dam->held.count += bytes;
    if (dam->wanted == dam->begun)
        dam->covered = dam->held.count;
    reader->flush = dam->wanted;
    return WF_OK;
}

static bool is_valid(const struct wf_note_reader *reader, const struct wf_net *net,
                     struct wf_note_head head)
{
    if (!head.fenced_lane)
        return wf_net_admits(net, head.offset, head.bytes);
    return head.fenced_lane < WF_VERBS_LANES ||
           (head.fenced_lane == WF_NOTE_FLUSH && reader->dam->in_use);
}

/* Stops at a fence that holds. Sets *used to the bytes before that. */
static enum wf_cause land(struct wf_note_reader *reader, struct wf_net *net, const char *row,
                          size_t bytes, size_t *used, struct wf_error *err)
{
    struct wf_note_head head;
    for (*used = 0; bytes - *used >= sizeof head; *used += sizeof head + head.bytes) {
        memcpy(&head, row + *used, sizeof head);
        if (head.bytes > bytes - *used - sizeof head || !is_valid(reader, net, head))
            break;
        if (!head.fenced_lane)
            WF_TRY(land_put(reader, net, head, row + *used, err));
        else if (head.fenced_lane == WF_NOTE_FLUSH)
            reader->dam->wanted = reader->dam->begun + 1;
        else if (reader->marks[head.fenced_lane] < head.offset)
            return WF_OK;
    }
    if (*used == bytes)
        return WF_OK;
    return wf_fail(err, WF_REMOTE, WF_THIS_RANK, WF_RELEASE_ADVICE,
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

void wf_note_finish_flush(struct wf_note_dam *dam, struct wf_net *net)
{
    struct wf_note_head head;
    dam->finished = dam->begun;
    if (dam->covered == 0)
        return;
    for (size_t at = 0; at < dam->covered; at += sizeof head + head.bytes) {
        memcpy(&head, dam->held.items + at, sizeof head);
        wf_net_land(net, head.offset, dam->held.items + at + sizeof head, head.bytes);
    }
    dam->held.count -= dam->covered;
    memmove(dam->held.items, dam->held.items + dam->covered, dam->held.count);
    dam->covered = 0;
}

bool wf_note_begin_flush(struct wf_note_dam *dam)
{
    if (dam->begun == dam->wanted)
        return false;
    dam->begun = dam->wanted;
    dam->covered = dam->held.count;
    return true;
}
