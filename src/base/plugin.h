/* base/plugin.h: finding and loading NCCL's plugins of any kind, and the logger that they get. */
#pragma once
#include <stdbool.h>

#include "base/error.h"

struct wf_plugin_kind {
    const char *word;     /* the "net" of libnccl-net.so */
    const char *variable; /* that names its file, for advice */
    const char *symbol;   /* of its table, up to the version: "ncclNetPlugin_v" */
    int oldest, newest;   /* the versions that Weft can call */
    const char *releases; /* of NCCL that go with those, for advice: "2.20 to 2.28" */
};

struct wf_plugin_file {
    const void *table; /* NULL if there is no plugin */
    int version;
    bool absent;    /* no such file exists, as opposed to one that cannot be used */
    char name[256]; /* of the file, for messages */
};

/* Loads the plugin that `name` stands for, and finds its newest table. It is never unloaded.
 *
 *   ""             libnccl-WORD.so. If that is absent, the result is WF_OK and no table.
 *   none           WF_OK and no table
 *   STATIC_PLUGIN  the program's own symbols
 *   another        that file, or else libnccl-WORD-NAME.so unless it is a path or a lib*.so
 *
 * *out is written even on failure, and the caller logs the error. Thread-safe. */
enum wf_cause wf_plugin_load(struct wf_plugin_file *out, const struct wf_plugin_kind *kind,
                             const char *name, struct wf_error *err);

typedef void (*wf_plugin_logger)(int level, unsigned long subsystems, const char *file, int line,
                                 const char *format, ...);

/* The logger to give to a plugin. */
void wf_plugin_log(int level, unsigned long subsystems, const char *file, int line,
                   const char *format, ...) __attribute__((format(printf, 5, 6)));

/* WF_OK if `result`, which `call` of the plugin `name` just returned on this thread, is success.
 * The error quotes the first warning that this thread has logged since the last check. */
enum wf_cause wf_plugin_result(const char *name, const char *call, int result, const char *advice,
                               struct wf_error *err);
