/* trace/timeline.c: files are read a line at a time, so their size does not matter. */
#include "trace/timeline.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/log.h"
#include "diag/folder.h"
#include "observe/trace_format.h"

#define LINE_BYTES 4096
#define MEETINGS_A_FILE 4096 /* the first ones, which all files have */

struct reader {
    FILE *file;
    uint64_t bad_lines;
    char line[LINE_BYTES];
    struct wf_trace_event event;
};

static enum wf_cause open_reader(struct reader *reader, const char *path, struct wf_error *err)
{
    struct stat facts;
    *reader = (struct reader){ 0 };
    if (stat(path, &facts) == 0 && !S_ISREG(facts.st_mode))
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL, "%.400s is no regular file", path);
    reader->file = fopen(path, "re");
    return reader->file ? WF_OK : wf_fail_errno(err, "cannot read %.400s", path);
}

/* A last line without its end is what a process leaves that is killed as it writes. */
static bool next_event(struct reader *reader)
{
    while (fgets(reader->line, sizeof reader->line, reader->file)) {
        if (wf_trace_event_read(&reader->event, reader->line, strlen(reader->line)))
            return true;
        reader->bad_lines += strcmp(reader->line, "]\n") != 0 && !feof(reader->file);
    }
    reader->bad_lines += ferror(reader->file) != 0;
    return false;
}

static enum wf_cause read_head(struct wf_timeline_part *part, struct wf_error *err)
{
    struct reader reader;
    WF_TRY(open_reader(&reader, part->path, err));
    const struct wf_trace_event *event = &reader.event;
    bool found = next_event(&reader) && event->role == WF_TRACE_IS_HEAD;
    fclose(reader.file);
    if (!found)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, NULL, "%.400s is no trace of Weft's",
                       part->path);
    if (event->head.version != WF_TRACE_VERSION)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, "use the weft of the release that wrote it",
                       "%.400s has version %" PRId64 " of the format, and this weft reads %d",
                       part->path, event->head.version, WF_TRACE_VERSION);
    part->rank = event->head.rank;
    part->wall_ns = (uint64_t)event->head.wall_ns;
    memcpy(part->clock_name, event->head.clock, sizeof part->clock_name);
    return WF_OK;
}

static enum wf_cause add_part(struct wf_timeline *timeline, const char *folder, const char *name,
                              struct wf_error *err)
{
    struct wf_timeline_part part = { 0 };
    struct wf_error why;
    if (!WF_ARRAY_RESERVE(timeline->parts, 1) || asprintf(&part.path, "%s/%s", folder, name) < 0)
        return wf_fail_memory(err, "the list of files");
    if (read_head(&part, &why) == WF_OK) {
        timeline->parts.items[timeline->parts.count++] = part;
        return WF_OK;
    }
    wf_log_error(WF_LOG_ALWAYS, -1, &why);
    timeline->damaged = true;
    free(part.path);
    return WF_OK;
}

static enum wf_cause list_parts(struct wf_timeline *timeline, const char *folder,
                                struct wf_error *err)
{
    enum wf_cause cause = WF_OK;
    DIR *list = opendir(folder);
    if (!list)
        return wf_fail_errno(err, "cannot read the folder %.400s", folder);
    for (const struct dirent *entry; cause == WF_OK && (entry = readdir(list));)
        if (!strncmp(entry->d_name, WF_TRACE_PREFIX, strlen(WF_TRACE_PREFIX)))
            cause = add_part(timeline, folder, entry->d_name, err);
    closedir(list);
    return cause;
}

static int compare_parts(const void *left, const void *right)
{
    const struct wf_timeline_part *a = left, *b = right;
    return a->rank != b->rank ? (a->rank > b->rank) - (a->rank < b->rank)
                              : strcmp(a->path, b->path);
}

/* There is room for a new one. */
static size_t clock_of(struct wf_timeline *timeline, const struct wf_timeline_part *part)
{
    for (size_t i = 0; i < timeline->clocks.count; i++)
        if (!strcmp(timeline->clocks.items[i].name, part->clock_name))
            return i;
    struct wf_clock *clock = &timeline->clocks.items[timeline->clocks.count];
    *clock = (struct wf_clock){ .offset_ns = part->wall_ns, .first_ns = UINT64_MAX };
    memcpy(clock->name, part->clock_name, sizeof clock->name);
    return timeline->clocks.count++;
}

static enum wf_cause survey_part(struct wf_timeline *timeline, struct wf_timeline_part *part,
                                 struct wf_error *err)
{
    struct reader reader;
    const struct wf_trace_event *event = &reader.event;
    size_t enough = timeline->meetings.count + MEETINGS_A_FILE;
    if (!WF_ARRAY_RESERVE(timeline->clocks, 1) ||
        !WF_ARRAY_RESERVE(timeline->meetings, MEETINGS_A_FILE))
        return wf_fail_memory(err, "the times of the collectives");
    part->clock = clock_of(timeline, part);
    struct wf_clock *clock = &timeline->clocks.items[part->clock];
    WF_TRY(open_reader(&reader, part->path, err));
    while (next_event(&reader)) {
        part->tracks = event->track > part->tracks ? event->track : part->tracks;
        if (event->role > WF_TRACE_IS_NAME)
            clock->first_ns = wf_min(clock->first_ns, event->ns);
        if (event->role == WF_TRACE_IS_MEETING && timeline->meetings.count < enough)
            timeline->meetings.items[timeline->meetings.count++] =
                (struct wf_meeting){ event->meeting.comm, event->meeting.number, event->ns,
                                     event->meeting.end_ns, part->clock };
    }
    fclose(reader.file);
    if (reader.bad_lines > 0)
        wf_log(WF_LOG_ALWAYS, -1, "%.400s has damaged lines, which are left out: %" PRIu64,
               part->path, reader.bad_lines);
    timeline->damaged |= reader.bad_lines > 0;
    return WF_OK;
}

enum wf_cause wf_timeline_survey(struct wf_timeline *timeline, const char *folder,
                                 struct wf_error *err)
{
    WF_TRY(list_parts(timeline, folder, err));
    if (timeline->parts.count == 0)
        return wf_fail(err, WF_ARGUMENT, WF_THIS_RANK, "run the job with WEFT_TRACE set to it",
                       "there are no traces in %.400s", folder);
    qsort(timeline->parts.items, timeline->parts.count, sizeof *timeline->parts.items,
          compare_parts);
    for (size_t i = 0; i < timeline->parts.count; i++)
        WF_TRY(survey_part(timeline, &timeline->parts.items[i], err));
    wf_clocks_align(timeline->clocks.items, timeline->clocks.count, timeline->meetings.items,
                    timeline->meetings.count);
    return WF_OK;
}

static void start_event(FILE *out, char before, int process, int track, uint64_t ns)
{
    fprintf(out, "%c" WF_TRACE_PLACE, before, process, track, ns / WF_US, (unsigned)(ns % WF_US));
}

/* Processes and tracks get new numbers, since those of different hosts may be the same. A file that
 * has grown since the survey gives only the tracks that it had. */
static enum wf_cause write_part(const struct wf_timeline *timeline, size_t index, int tracks_before,
                                uint64_t origin_ns, FILE *out, struct wf_error *err)
{
    const struct wf_timeline_part *part = &timeline->parts.items[index];
    const struct wf_clock *clock = &timeline->clocks.items[part->clock];
    struct reader reader;
    const struct wf_trace_event *event = &reader.event;
    WF_TRY(open_reader(&reader, part->path, err));
    start_event(out, ',', (int)index + 1, 0, 0);
    fprintf(out, "\"ph\":\"M\",\"name\":\"weft_clock\",\"args\":{\"moved_ns\":%" PRId64 "}}\n",
            clock->moved_ns);
    while (next_event(&reader) && !ferror(out)) {
        bool timed = event->role > WF_TRACE_IS_NAME;
        if (event->role == WF_TRACE_IS_HEAD || event->track > part->tracks ||
            (timed && event->ns < clock->first_ns))
            continue;
        start_event(out, ',', (int)index + 1, event->track ? tracks_before + event->track : 0,
                    timed ? event->ns + clock->offset_ns - origin_ns : 0);
        fputs(event->rest, out);
    }
    fclose(reader.file);
    return WF_OK;
}

enum wf_cause wf_timeline_write(const struct wf_timeline *timeline, FILE *out, struct wf_error *err)
{
    uint64_t origin_ns = INT64_MAX;
    for (size_t i = 0; i < timeline->clocks.count; i++) {
        const struct wf_clock *clock = &timeline->clocks.items[i];
        if (clock->first_ns != UINT64_MAX)
            origin_ns = wf_min(origin_ns, clock->first_ns + clock->offset_ns);
    }
    start_event(out, '[', 1, 0, 0);
    fprintf(out,
            "\"ph\":\"M\",\"name\":\"" WF_TRACE_HEAD
            "\",\"args\":{\"version\":%d,\"wall_ns\":%" PRIu64 ",\"clock\":\"joined\"}}\n",
            WF_TRACE_VERSION, origin_ns == INT64_MAX ? 0 : origin_ns);
    uint64_t tracks = timeline->parts.count; /* A track with a process's number would be special. */
    for (size_t i = 0; i < timeline->parts.count; i++) {
        WF_TRY(write_part(timeline, i, (int)(tracks % (INT32_MAX / 2)), origin_ns, out, err));
        tracks += (uint64_t)timeline->parts.items[i].tracks;
    }
    fputs("]\n", out);
    return WF_OK;
}

void wf_timeline_destroy(struct wf_timeline *timeline)
{
    for (size_t i = 0; i < timeline->parts.count; i++)
        free(timeline->parts.items[i].path);
    free(timeline->parts.items);
    free(timeline->clocks.items);
    free(timeline->meetings.items);
}
