/* net/verbs_notes.h: the messages in which the verbs back end sends flags and other small puts.
 *
 * An adapter promises no order among the bytes of a write, nor among writes as a polling CPU sees
 * them. It does promise that earlier writes of a queue pair are in place when a receive completes.
 * So flags travel as sends, and the receiver's CPU stores them.
 *
 * A peer has one or more queue pairs, called lanes. Notes take the first. Each other lane that has
 * had writes gets an empty send, a mark, and a fence in the note holds what follows until that mark
 * has arrived.
 *
 * Writes to a GPU may need a flush as well (verbs_twin.c), which the note asks for after its
 * fences. The puts of all peers then wait behind one dam, so that a flush serves many. */
#pragma once
#include "net/backend.h"

#define WF_VERBS_LANES 32
#define WF_NOTE_BYTES 1024
#define WF_NOTE_FLUSH WF_VERBS_LANES

/* A note is a row of these, in the byte order of the hosts. The bytes of a put follow its head. */
struct wf_note_head {
    uint64_t offset; /* in a fence, the number of marks that its lane must have brought */
    uint32_t bytes;
    uint32_t fenced_lane; /* 0 for a put, or WF_NOTE_FLUSH */
};

/* Starts as zeros. Flushes are numbered from 1, and run one at a time. */
struct wf_note_dam {
    bool in_use; /* else no peer may ask for a flush */
    uint64_t wanted, begun, finished;
    WF_ARRAY(char) held; /* puts, as in a note; the owner frees it */
    size_t covered;      /* the bytes of those that wait only for the running flush */
};

/* What has come from one peer. Starts as zeros but for `dam`. */
struct wf_note_reader {
    struct wf_note_dam *dam;
    uint64_t flush; /* the last that one of its puts has had to wait for */
    uint64_t marks[WF_VERBS_LANES];
    WF_ARRAY(char) held; /* from a fence on; the owner frees it */
};

/* Each lands what may land now. After an error, the reader must not be used again. */
enum wf_cause wf_note_read(struct wf_note_reader *reader, struct wf_net *net, const char *note,
                           size_t bytes, struct wf_error *err);
enum wf_cause wf_note_count_mark(struct wf_note_reader *reader, struct wf_net *net, int lane,
                                 struct wf_error *err);

/* Lands the puts that waited for the running flush, if there is one. */
void wf_note_finish_flush(struct wf_note_dam *dam, struct wf_net *net);

/* While none runs. True if the caller must now begin one. */
bool wf_note_begin_flush(struct wf_note_dam *dam);
