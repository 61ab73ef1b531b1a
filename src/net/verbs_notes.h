/* net/verbs_notes.h: the messages in which the verbs back end sends flags and other small puts.
 *
 * An adapter promises no order among the bytes of a write, nor among writes as a polling CPU sees
 * them. It does promise that earlier writes of a queue pair are in place when a receive completes.
 * So flags travel as sends, and the receiver's CPU stores them.
 *
 * A peer has one or more queue pairs, called lanes. Notes take the first. Each other lane that has
 * had writes gets an empty send, a mark, and a fence in the note holds what follows until that mark
 * has arrived. */
#pragma once
#include "net/backend.h"

#define WF_VERBS_LANES 32
#define WF_NOTE_BYTES 1024

/* A note is a row of these, in the byte order of the hosts. The bytes of a put follow its head. */
struct wf_note_head {
    uint64_t offset; /* in a fence, the number of marks that its lane must have brought */
    uint32_t bytes;
    uint32_t fenced_lane; /* 0 for a put */
};

/* What has come from one peer. Starts as zeros. */
struct wf_note_reader {
    uint64_t marks[WF_VERBS_LANES];
    WF_ARRAY(char) held; /* from a fence on; the owner frees it */
};

/* Each lands what may land now. After an error, the reader must not be used again. */
enum wf_cause wf_note_read(struct wf_note_reader *reader, struct wf_net *net, const char *note,
                           size_t bytes, struct wf_error *err);
enum wf_cause wf_note_count_mark(struct wf_note_reader *reader, struct wf_net *net, int lane,
                                 struct wf_error *err);
