/* diag/folder.h: the folders in which processes leave dumps and traces. */
#pragma once
#include "base/error.h"

#define WF_FILE_NAME_BYTES 128

/* Traces may share a folder with dumps, whose reader passes over names that start so. */
#define WF_TRACE_PREFIX "weft-trace."
#define WF_TRACE_SUFFIX ".json"

/* Makes it and its parents if need be. The caller closes *fd. */
enum wf_cause wf_folder_open(const char *path, int *fd, struct wf_error *err);

/* A name with the host and the pid in it. A random part keeps apart the copies of the library, and
 * runs that get the same pid. */
enum wf_cause wf_folder_name_file(char name[WF_FILE_NAME_BYTES], const char *prefix,
                                  const char *suffix, struct wf_error *err);
