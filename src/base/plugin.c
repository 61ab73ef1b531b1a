/* base/plugin.c: finding and loading plugins, and taking their messages. */
#include "base/plugin.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/log.h"

/* A plugin's threads and exit handlers are not ours to end. */
#define LOAD_FLAGS (RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE)

static _Thread_local char first_warning[512]; /* since the last check; later ones only follow it */

static void *load_file(struct wf_plugin_file *out, const struct wf_plugin_kind *kind,
                       const char *file, struct wf_error *err)
{
    snprintf(out->name, sizeof out->name, "%.255s", file);
    out->absent = false;
    void *library = dlopen(file, LOAD_FLAGS);
    if (library)
        return library;
    const char *why = dlerror();
    out->absent = !strncmp(why, file, strlen(file)) && strstr(why, strerror(ENOENT));
    char advice[sizeof err->advice];
    snprintf(advice, sizeof advice, "check %s and LD_LIBRARY_PATH", kind->variable);
    wf_fail(err, WF_SYSTEM, WF_THIS_RANK, advice, "cannot load the plugin %s: %s", file, why);
    return NULL;
}

static void *load(struct wf_plugin_file *out, const struct wf_plugin_kind *kind, const char *name,
                  struct wf_error *err)
{
    if (!strcasecmp(name, "STATIC_PLUGIN")) {
        snprintf(out->name, sizeof out->name, "STATIC_PLUGIN");
        return dlopen(NULL, RTLD_NOW);
    }
    if (*name) {
        void *library = load_file(out, kind, name, err);
        if (library || !out->absent || strchr(name, '/') ||
            (!strncmp(name, "lib", 3) && strstr(name, ".so")))
            return library;
    }
    char file[PATH_MAX];
    snprintf(file, sizeof file, "libnccl-%s%s%s.so", kind->word, *name ? "-" : "", name);
    return load_file(out, kind, file, err);
}

static enum wf_cause find_table(struct wf_plugin_file *out, const struct wf_plugin_kind *kind,
                                void *library, struct wf_error *err)
{
    for (int version = kind->newest; version >= kind->oldest; version--) {
        char symbol[64];
        snprintf(symbol, sizeof symbol, "%s%d", kind->symbol, version);
        if ((out->table = dlsym(library, symbol))) {
            out->version = version;
            return WF_OK;
        }
    }
    char advice[sizeof err->advice];
    snprintf(advice, sizeof advice, "use a release of it for NCCL %s", kind->releases);
    return wf_fail(err, WF_SYSTEM, WF_THIS_RANK, advice, "the plugin %s has none of %s%d to v%d",
                   out->name, kind->symbol, kind->oldest, kind->newest);
}

enum wf_cause wf_plugin_load(struct wf_plugin_file *out, const struct wf_plugin_kind *kind,
                             const char *name, struct wf_error *err)
{
    *out = (struct wf_plugin_file){ 0 };
    if (!strcasecmp(name, "none"))
        return WF_OK;
    void *library = load(out, kind, name, err);
    if (!library)
        return out->absent && !*name ? WF_OK : WF_SYSTEM;
    return find_table(out, kind, library, err);
}

void wf_plugin_log(int level, unsigned long subsystems, const char *file, int line,
                   const char *format, ...)
{
    (void)file, (void)line;
    /* A plugin may trace every message, so this must be cheap. */
    if (!format || (level > WF_LOG_INFO && !wf_log_is_at(level)))
        return;
    char text[WF_ERROR_TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (level == WF_LOG_WARN && !first_warning[0])
        snprintf(first_warning, sizeof first_warning, "%.511s", text);
    wf_log_about(level == WF_LOG_WARN || level == WF_LOG_TRACE ? level : WF_LOG_INFO,
                 subsystems ? subsystems : WF_LOG_TOPIC(INIT), WF_THIS_RANK, "plugin: %s", text);
}

enum wf_cause wf_plugin_result(const char *name, const char *call, int result, const char *advice,
                               struct wf_error *err)
{
    if (result != 0)
        wf_fail(err, WF_SYSTEM, WF_THIS_RANK, advice,
                "%s of the plugin %.64s failed with result %d%s%s", call, name, result,
                first_warning[0] ? ": " : "", first_warning);
    first_warning[0] = '\0';
    return result != 0 ? WF_SYSTEM : WF_OK;
}
