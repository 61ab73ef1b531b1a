/* doctor/check_xid.c: what the driver has written to the kernel's log. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "doctor/exam.h"
#include "node/health.h"
#include "node/tree.h"

#define RECENT_S 3600 /* An older fault may have been cured by a reset, which leaves no line. */
#define RESET "end all GPU work, then run `sudo nvidia-smi -r`, or reboot"

static const struct {
    long first, last;
    enum wf_verdict verdict;
    const char *meaning, *fix;
} xids[] = {
    { 13, 13, WF_PASS, NULL, NULL }, /* These are a program's own faults, or were handled. */
    { 31, 31, WF_PASS, NULL, NULL },
    { 43, 43, WF_PASS, NULL, NULL },
    { 45, 45, WF_PASS, NULL, NULL },
    { 63, 63, WF_PASS, NULL, NULL },
    { 94, 94, WF_PASS, NULL, NULL },
    { 48, 48, WF_FAIL, "GPU memory failed", RESET },
    { 64, 64, WF_FAIL, "GPU memory failed", RESET },
    { 95, 95, WF_FAIL, "GPU memory failed", RESET },
    { 74, 74, WF_FAIL, "an NVLink failed", RESET },
    { 144, 150, WF_FAIL, "an NVLink failed", RESET },
    { 155, 155, WF_FAIL, "an NVLink failed", RESET },
    { 79, 79, WF_FAIL, "a GPU fell off the bus", WF_POWER_CYCLE },
    { 119, 120, WF_FAIL, "a GPU's firmware failed", RESET },
    { 154, 154, WF_WARN, "the driver asks for a recovery action", RESET },
    { 0, LONG_MAX, WF_WARN, "a GPU reported an error",
      "look the number up in NVIDIA's Xid catalog" },
};

struct event {
    enum wf_verdict verdict;
    char what[96];
    const char *fix;
};

static long number_after(const char *mark)
{
    const char *end = strstr(mark, "): ");
    return end ? strtol(end + 3, NULL, 10) : 0;
}

static struct event event_of(const char *line)
{
    struct event event = { WF_PASS, "", WF_MANAGER_RESET };
    bool mild = strcasestr(line, "nonfatal") || strcasestr(line, "non-fatal");
    const char *mark;
    if ((mark = strstr(line, "NVRM: Xid (")) && number_after(mark) > 0) {
        long xid = number_after(mark);
        size_t i = 0;
        while (xid < xids[i].first || xid > xids[i].last)
            i++;
        event.verdict = mild ? wf_min(xids[i].verdict, WF_WARN) : xids[i].verdict;
        event.fix = xids[i].fix;
        if (xids[i].meaning)
            snprintf(event.what, sizeof event.what, "Xid %ld: %s", xid, xids[i].meaning);
    } else if ((mark = strstr(line, "SXid (")) && (mild || strstr(mark, "Fatal"))) {
        event.verdict = mild ? WF_WARN : WF_FAIL;
        snprintf(event.what, sizeof event.what, "SXid %ld: an NVSwitch %s", number_after(mark),
                 mild ? "reported an error" : "failed");
    } else if (strstr(line, "NV_ERR_FABRIC_MANAGER_NOT_PRESENT") ||
               strstr(line, "NV_ERR_FABRIC_STATE_OUT_OF_SYNC")) {
        event.verdict = WF_WARN;
        strcpy(event.what, "the driver lost touch with Fabric Manager");
    }
    return event;
}

/* Takes "level,number,microseconds,flags;" or "[seconds]" off a line. Gives -1 without either. */
static int64_t take_time_s(const char **line)
{
    if (**line == '[')
        return strtoll(*line + 1, NULL, 10);
    const char *comma = strchr(*line, ','), *text = strchr(*line, ';');
    comma = comma ? strchr(comma + 1, ',') : NULL;
    if (!comma || !text || comma >= *line + strspn(*line, "0123456789,"))
        return -1;
    *line = text + 1;
    return strtoll(comma + 1, NULL, 10) / 1000000;
}

static void scan(FILE *log, int64_t uptime_s, struct wf_check *check)
{
    static const char clean[] = "no fault of a GPU or a switch since the driver was loaded";
    char *buffer = NULL;
    size_t room = 0;
    wf_check_set(check, WF_PASS, NULL, clean);
    while (getline(&buffer, &room, log) > 0) {
        const char *line = buffer;
        int64_t time_s = take_time_s(&line);
        if (strstr(line, "NVRM: loading NVIDIA"))
            wf_check_set(check, WF_PASS, NULL, clean);
        struct event event = event_of(line);
        bool old = time_s >= 0 && uptime_s >= 0 && uptime_s - time_s > RECENT_S;
        if (old && event.verdict < WF_FAIL)
            continue;
        if (old)
            event.verdict = WF_WARN;
        if (event.verdict > check->verdict) /* The first of a kind is the cause of the rest. */
            wf_check_set(check, event.verdict, event.fix, "%s%s (%.*s)", event.what,
                         old ? ", over an hour ago" : "", wf_first_line(line), line);
    }
    free(buffer);
}

void wf_kernel_log_start(struct wf_exam *exam)
{
    static const char *const journal[] = { "journalctl", "-k",    "-b", "-q",
                                           "-n",         "20000", "-o", "short-monotonic",
                                           "--no-pager", NULL };
    static const char *const dmesg[] = { "dmesg", NULL };
    int fd = wf_tree_open(exam->survey.root, "/dev/kmsg");
    if (fd >= 0) {
        close(fd);
    } else if (exam->survey.driver[0]) {
        wf_program_start(&exam->kernel_journal, journal, wf_exam_limit_ms(exam));
        wf_program_start(&exam->dmesg, dmesg, wf_exam_limit_ms(exam));
    }
}

static FILE *open_output(const struct wf_program *program)
{
    bool has_lines = program->probe.ending == WF_FINISHED && program->probe.status == 0 &&
                     strchr(program->text, '[');
    return has_lines ? fmemopen(program->text, strlen(program->text), "r") : NULL;
}

void wf_check_xid(const struct wf_exam *exam, struct wf_check *check)
{
    char records[16 * WF_KIB]; /* The kernel refuses a read that cannot take a whole record. */
    if (!exam->survey.driver[0]) {
        wf_check_set(check, WF_SKIP, NULL, "no NVIDIA driver");
        return;
    }
    int fd = wf_tree_open(exam->survey.root, "/dev/kmsg");
    FILE *log = fd >= 0 ? fdopen(fd, "r") : open_output(&exam->dmesg);
    if (!log)
        log = open_output(&exam->kernel_journal);
    if (!log) {
        wf_check_set(check, WF_UNSEEN, NULL, "this process may not read the kernel's log");
        return;
    }
    setvbuf(log, records, _IOFBF, sizeof records);
    scan(log, wf_tree_number(exam->survey.root, "/proc/uptime"), check);
    fclose(log);
}
