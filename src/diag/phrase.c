/* diag/phrase.c: building and printing short texts. */
#include "diag/phrase.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/types.h"

#define PIECES_IN_A_SENTENCE 6
#define SHORTEST_STRIDE_RUN 4

void wf_say(struct wf_phrase *phrase, const char *format, ...)
{
    size_t length = strlen(phrase->chars);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(phrase->chars + length, sizeof phrase->chars - length, format, arguments);
    va_end(arguments);
}

/* WF_MAX_RANKS if there is none. */
static int next_member(const struct wf_rank_set *set, int from)
{
    while (from < WF_MAX_RANKS && !wf_rank_set_has(set, from))
        from++;
    return (int)wf_min((uint64_t)from, WF_MAX_RANKS);
}

void wf_say_ranges(struct wf_phrase *phrase, const struct wf_rank_set *set, int pieces)
{
    int said = 0;
    for (int first = next_member(set, 0); first < WF_MAX_RANKS && pieces-- > 0;) {
        int stride = next_member(set, first + 1) - first, run = 1;
        for (int last = first; last + stride < WF_MAX_RANKS; last += stride, run++)
            if (next_member(set, last + 1) != last + stride)
                break;
        if (stride > 1 && run < SHORTEST_STRIDE_RUN)
            run = 1;
        int last = first + (run - 1) * stride;
        wf_say(phrase, "%s%d", said ? "," : "", first);
        if (run > 1 && stride == 1)
            wf_say(phrase, "-%d", last);
        else if (run > 1)
            wf_say(phrase, ",%d,...,%d", first + stride, last);
        said += run;
        first = next_member(set, last + 1);
    }
    if (said < set->count)
        wf_say(phrase, " and %d more", set->count - said);
}

void wf_say_ranks(struct wf_phrase *phrase, const struct wf_rank_set *set)
{
    wf_say(phrase, "%s ", wf_plural((size_t)set->count, "rank", "ranks"));
    wf_say_ranges(phrase, set, PIECES_IN_A_SENTENCE);
}

void wf_say_call(struct wf_phrase *phrase, const char *call, uint64_t number)
{
    wf_say(phrase, "%s", call);
    if (number)
        wf_say(phrase, " %" PRIu64, number);
}

void wf_say_signature(struct wf_phrase *phrase, const struct wf_signature *signature)
{
    unsigned kind = signature->kind;
    wf_say(phrase, "%s(%" PRIu64, wf_kind_name(kind), signature->count);
    if (kind == WF_SEND || kind == WF_RECV)
        wf_say(phrase, " bytes %s rank %u", kind == WF_SEND ? "to" : "from", signature->root);
    else
        wf_say(phrase, " x %s", wf_type_name(signature->type));
    if (wf_kind_reduces(kind))
        wf_say(phrase, ", %s", wf_operator_name(signature->op));
    if (wf_kind_has_root(kind))
        wf_say(phrase, ", root %u", signature->root);
    wf_say(phrase, ")");
}

void wf_say_time(struct wf_phrase *phrase, uint64_t ns)
{
    uint64_t seconds = ns / WF_SECOND, minutes = seconds / 60, hours = minutes / 60;
    if (hours >= 5)
        wf_say(phrase, "%" PRIu64 " h", hours);
    else if (minutes >= 10)
        wf_say(phrase, "%" PRIu64 " min", minutes);
    else
        wf_say(phrase, "%" PRIu64 " s", seconds);
}

void wf_say_for(struct wf_phrase *phrase, uint64_t ns)
{
    wf_say(phrase, " for ");
    wf_say_time(phrase, ns);
}

/* Besides ASCII's controls there are U+0080 to U+009F, and those that break or reorder a line:
 * U+2028 to U+202E and U+2066 to U+2069. */
static bool is_control(const unsigned char *at)
{
    if (at[0] == 0xe2)
        return (at[1] == 0x80 && at[2] >= 0xa8 && at[2] <= 0xae) ||
               (at[1] == 0x81 && at[2] >= 0xa6 && at[2] <= 0xa9);
    return at[0] < ' ' || at[0] == 0x7f || (at[0] == 0xc2 && at[1] < 0xa0);
}

void wf_print_plain(FILE *file, const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        int bytes = *at < 0x80 ? 1 : wf_utf8_bytes(at);
        if (bytes && !is_control(at)) {
            fwrite(at, 1, (size_t)bytes, file);
            at += bytes;
        } else {
            fprintf(file, "\\x%02x", *at++);
        }
    }
}
