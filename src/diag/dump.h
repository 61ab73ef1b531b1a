/* diag/dump.h: leaves this process's reports in WEFT_DUMP_DIR. All of it is thread-safe. */
#pragma once
#include "diag/report.h"

#define WF_DUMP_PREFIX "weft-"
#define WF_DUMP_SUFFIX ".json"

/* Takes over *reports, leaving it empty, and writes them on a thread of its own. It never waits for
 * the file system. Each copy of the library in a process has one file in a folder, and a later dump
 * replaces the earlier one. The first failure is logged. An empty `directory` means no dump. */
void wf_dump_start(const char *directory, struct wf_reports *reports);

/* Waits for at most a second until the dumps started so far are written. */
void wf_dump_settle(void);
