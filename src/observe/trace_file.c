/* observe/trace_file.c: writing Chrome's trace events. */
#include "observe/trace_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"
#include "diag/folder.h"
#include "observe/trace_format.h"
#include "plan/tuning.h"

#define CLOSING "]\n"
#define MARK_TRACK 1

/* The lines of one write. They are put together in memory, because a forked child would write the
 * buffer of a real stream again as it exits. */
struct lines {
    FILE *stream;
    char *text;
    size_t bytes;
};

static void start_event(const struct wf_trace_file *file, FILE *out, int track, uint64_t ns,
                        char phase)
{
    fprintf(out, "%c" WF_TRACE_PLACE "\"ph\":\"%c\"", file->bytes > 0 || ftell(out) > 0 ? ',' : '[',
            file->pid, track, ns / WF_US, (unsigned)(ns % WF_US), phase);
}

static void write_name(const struct wf_trace_file *file, FILE *out, int track, const char *name)
{
    start_event(file, out, track, 0, 'M');
    fprintf(out, ",\"name\":\"%s_name\",\"args\":{\"name\":", track ? "thread" : "process");
    wf_json_quote(out, name);
    fputs("}}\n", out);
}

static void write_mark(const struct wf_trace_file *file, FILE *out, const char *name,
                       uint64_t count)
{
    start_event(file, out, MARK_TRACK, wf_now_ns(), 'i');
    fprintf(out,
            ",\"s\":\"t\",\"cat\":\"weft\",\"name\":\"%s\",\"args\":{\"count\":%" PRIu64 "}}\n",
            name, count);
}

static int track_of(struct wf_trace_file *file, FILE *out, const struct wf_slice *slice)
{
    const struct wf_trace_owner *owner = slice->owner;
    int *track = &owner->tracks[slice->track], way = slice->track - WF_TRANSFER_TRACKS;
    char id[17], job[32], name[sizeof owner->name + 64];
    if (*track)
        return *track;
    snprintf(id, sizeof id, "%016" PRIx64, owner->id);
    if (way >= 0)
        snprintf(job, sizeof job, "%s %d", way % 2 ? "receives from" : "sends to", way / 2);
    else
        snprintf(job, sizeof job, slice->track == WF_LAUNCH_TRACK ? "launches" : "collectives");
    snprintf(name, sizeof name, "%s rank %d %s", owner->name[0] ? owner->name : id, owner->rank,
             job);
    *track = ++file->tracks;
    write_name(file, out, *track, name);
    return *track;
}

static void describe_call(FILE *out, const struct wf_slice *slice)
{
    const struct wf_signature *call = &slice->signature;
    bool collective = wf_kind_is_collective(call->kind);
    fprintf(out,
            ",\"cat\":\"%s\",\"name\":\"%s\",\"args\":{\"comm\":\"%016" PRIx64
            "\",\"rank\":%d,\"number\":%" PRIu64 ",\"count\":%" PRIu64 ",\"type\":\"%s\"",
            collective ? "collective" : "transfer", wf_kind_name(call->kind), slice->owner->id,
            slice->owner->rank, slice->number, call->count, wf_type_name(call->type));
    if (wf_kind_reduces(call->kind))
        fprintf(out, ",\"operator\":\"%s\"", wf_operator_name(call->op));
    if (wf_kind_has_root(call->kind) || !collective)
        fprintf(out, ",\"%s\":%" PRIu32, collective ? "root" : "peer", call->root);
    if (collective)
        fprintf(out, ",\"method\":\"%s\"", wf_method_name(slice->method));
    fprintf(out, ",\"channels\":%u", slice->channels);
}

static void write_slice(struct wf_trace_file *file, FILE *out, const struct wf_slice *slice)
{
    int track = track_of(file, out, slice);
    if (!slice->begin_ns) {
        start_event(file, out, track, slice->end_ns, 'E');
        fputs(slice->failed ? ",\"args\":{\"failed\":true}}\n" : "}\n", out);
        return;
    }
    uint64_t ns = slice->end_ns - slice->begin_ns;
    start_event(file, out, track, slice->begin_ns, slice->end_ns ? 'X' : 'B');
    if (slice->end_ns)
        fprintf(out, ",\"dur\":%" PRIu64 ".%03u", ns / WF_US, (unsigned)(ns % WF_US));
    if (slice->track == WF_LAUNCH_TRACK)
        fprintf(out, ",\"cat\":\"launch\",\"name\":\"%s\",\"args\":{\"calls\":%" PRIu64,
                slice->captured ? "capture" : "launch", slice->number);
    else
        describe_call(out, slice);
    fputs(slice->failed ? ",\"failed\":true}}\n" : "}}\n", out);
}

static bool write_at(int fd, const char *text, size_t bytes, uint64_t offset)
{
    for (ssize_t wrote; bytes > 0; text += wrote, bytes -= (size_t)wrote, offset += (size_t)wrote)
        if ((wrote = pwrite(fd, text, bytes, (off_t)offset)) <= 0)
            return false;
    return true;
}

static enum wf_cause open_lines(struct lines *lines, struct wf_error *err)
{
    *lines = (struct lines){ 0 };
    lines->stream = open_memstream(&lines->text, &lines->bytes);
    return lines->stream ? WF_OK : wf_fail_memory(err, "the lines of a trace");
}

/* They replace the closing bracket, and bring a new one. */
static enum wf_cause flush_lines(struct wf_trace_file *file, struct lines *lines,
                                 struct wf_error *err)
{
    enum wf_cause cause = WF_OK;
    fputs(CLOSING, lines->stream);
    bool whole = !ferror(lines->stream);
    if (fclose(lines->stream) != 0 || !whole) {
        cause = wf_fail_memory(err, "the lines of a trace");
    } else if (write_at(file->fd, lines->text, lines->bytes, file->bytes)) {
        file->bytes += lines->bytes - strlen(CLOSING);
    } else {
        cause = wf_fail_errno(err, "cannot write to its file");
        if (ftruncate(file->fd, (off_t)file->bytes) == 0 && file->bytes > 0)
            write_at(file->fd, CLOSING, strlen(CLOSING), file->bytes);
    }
    free(lines->text);
    return cause;
}

/* Processes have the same monotonic clock if they share a boot and a time namespace. */
static void name_clock(char *name, size_t bytes, const char *host)
{
    char boot[40] = "";
    struct stat space = { 0 };
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    bool known = fd >= 0 && read(fd, boot, 36) == 36;
    if (fd >= 0)
        close(fd);
    stat("/proc/self/ns/time", &space);
    snprintf(name, bytes, "%s/%ju", known ? boot : host, (uintmax_t)space.st_ino);
}

static void write_head(struct wf_trace_file *file, FILE *out, int rank)
{
    char host[WF_HOST_BYTES], text[WF_HOST_BYTES + 48];
    struct timespec wall = wf_wall_deadline(0);
    int64_t wall_ns = wall.tv_sec * (int64_t)WF_SECOND + wall.tv_nsec - (int64_t)wf_now_ns();
    wf_host_name(host);
    name_clock(text, sizeof text, host);
    start_event(file, out, 0, 0, 'M');
    fprintf(out,
            ",\"name\":\"" WF_TRACE_HEAD
            "\",\"args\":{\"version\":%d,\"rank\":%d,\"wall_ns\":%" PRId64 ",\"clock\":",
            WF_TRACE_VERSION, rank, wall_ns);
    wf_json_quote(out, text);
    fputs("}}\n", out);
    snprintf(text, sizeof text, "rank %d (%s, pid %d)", rank, host, file->pid);
    write_name(file, out, 0, text);
    write_name(file, out, MARK_TRACK, "Weft");
}

enum wf_cause wf_trace_file_create(struct wf_trace_file *out, const char *folder, int rank,
                                   uint64_t most_bytes, struct wf_error *err)
{
    char name[WF_FILE_NAME_BYTES];
    struct lines lines = { 0 };
    int place;
    WF_TRY(wf_folder_name_file(name, WF_TRACE_PREFIX, WF_TRACE_SUFFIX, err));
    WF_TRY(wf_folder_open(folder, &place, err));
    *out =
        (struct wf_trace_file){ .pid = getpid(), .tracks = MARK_TRACK, .most_bytes = most_bytes };
    out->fd = openat(place, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    enum wf_cause cause =
        out->fd < 0 ? wf_fail_errno(err, "cannot create a file") : open_lines(&lines, err);
    if (cause == WF_OK) {
        write_head(out, lines.stream, rank);
        cause = flush_lines(out, &lines, err);
    }
    if (cause != WF_OK && out->fd >= 0) {
        close(out->fd);
        unlinkat(place, name, 0);
    }
    close(place);
    return cause;
}

enum wf_cause wf_trace_file_append(struct wf_trace_file *file, const struct wf_slice *slices,
                                   size_t count, uint64_t lost, struct wf_error *err)
{
    struct lines lines;
    size_t done = 0;
    WF_TRY(open_lines(&lines, err));
    while (done < count && file->bytes + (uint64_t)ftell(lines.stream) < file->most_bytes)
        write_slice(file, lines.stream, &slices[done++]);
    if (lost > 0)
        write_mark(file, lines.stream, "slices lost", lost);
    if (done < count)
        write_mark(file, lines.stream, "file full", count - done);
    WF_TRY(flush_lines(file, &lines, err));
    return done == count ? WF_OK
                         : wf_fail(err, WF_SYSTEM, WF_THIS_RANK, "raise WEFT_TRACE_BYTES for more",
                                   "its file has reached %" PRIu64 " bytes", file->most_bytes);
}

void wf_trace_file_destroy(struct wf_trace_file *file)
{
    close(file->fd);
}
