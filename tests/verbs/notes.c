/* verbs/notes.c: the flags that wait for a flush. */
#include "cases.h"
#include "net/verbs_notes.h"

static uint64_t flags[4];
static struct wf_net net = { .request = { .segment = (char *)flags,
                                          .segment_bytes = sizeof flags } };
static struct wf_note_dam dam = { .in_use = true };
static struct wf_note_reader first = { .dam = &dam }, second = { .dam = &dam };

static enum wf_cause hear_head(struct wf_note_reader *reader, uint32_t lane, uint64_t marks)
{
    struct wf_note_head head = { .offset = marks, .fenced_lane = lane };
    struct wf_error err;
    return wf_note_read(reader, &net, (const char *)&head, sizeof head, &err);
}

static void hear_flag(struct wf_note_reader *reader, size_t index)
{
    struct {
        struct wf_note_head head;
        uint64_t word;
    } note = { { index * sizeof *flags, sizeof *flags, 0 }, 1 };
    struct wf_error err;
    EXPECT(wf_note_read(reader, &net, (const char *)&note, sizeof note, &err) == WF_OK, "refused");
}

CASE(a_flag_waits_for_a_flush_that_began_after_its_data_had_come)
{
    hear_head(&first, WF_NOTE_FLUSH, 0);
    hear_flag(&first, 0);
    EXPECT(wf_note_begin_flush(&dam), "no flush is wanted");
    hear_flag(&first, 1);
    hear_head(&second, WF_NOTE_FLUSH, 0);
    hear_flag(&second, 2);
    EXPECT(!flags[0] && !flags[1] && !flags[2], "a flag has not waited");
    wf_note_finish_flush(&dam, &net);
    EXPECT(flags[0] && flags[1], "the first peer's flags still wait");
    EXPECT(!flags[2] && second.flush > dam.finished, "an earlier flush has counted");
    EXPECT(wf_note_begin_flush(&dam), "no second flush is wanted");
    wf_note_finish_flush(&dam, &net);
    hear_flag(&second, 3);
    EXPECT(flags[2] && flags[3] && !wf_note_begin_flush(&dam), "the dam has stayed");
    free(dam.held.items);
}

CASE(a_flush_begins_only_once_the_other_lanes_have_delivered)
{
    struct wf_error err;
    hear_head(&first, 1, 1);
    hear_head(&first, WF_NOTE_FLUSH, 0);
    EXPECT(!wf_note_begin_flush(&dam), "it would miss the writes of lane 1");
    EXPECT(wf_note_count_mark(&first, &net, 1, &err) == WF_OK, "%s", err.what);
    EXPECT(wf_note_begin_flush(&dam), "no flush is wanted");
    free(first.held.items);
}

CASE(a_rank_without_a_twin_refuses_to_flush)
{
    dam.in_use = false;
    EXPECT(hear_head(&first, WF_NOTE_FLUSH, 0) == WF_REMOTE, "it was accepted");
}
