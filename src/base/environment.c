/* base/environment.c: starting the files and the plugin once, and taking turns at them. */
#include "base/environment.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/environment_parts.h"
#include "base/lock.h"
#include "base/settings.h"

WF_DEFINE_LOCK(lock)
static pid_t starter; /* 0 before the start */
static struct wf_environment_facts found;
static struct wf_error failure;
static atomic_bool failed;

void wf_environment_warn(struct wf_environment_facts *facts, const char *format, ...)
{
    if (facts->warning_count == WF_MAX_START_WARNINGS)
        return;
    if (facts->warning_count == WF_MAX_START_WARNINGS - 1) {
        facts->warnings[facts->warning_count++] = "further warnings about settings are left out";
        return;
    }
    char *text;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        text = "no memory is left for a warning about settings";
    va_end(arguments);
    facts->warnings[facts->warning_count++] = text;
}

/* A forked child shares the plugin's files and connections, so it must not close them. And a plugin
 * that is stuck in a lookup must not keep the process alive. */
static void stop_at_exit(void)
{
    struct timespec deadline = wf_wall_deadline(WF_SECOND);
    if (getpid() != starter || pthread_mutex_timedlock(&lock, &deadline) != 0)
        return;
    wf_env_plugin_stop();
    pthread_mutex_unlock(&lock);
}

/* A program with raised privileges takes no file's name from its caller. */
static const char *file_named_by(const struct wf_setting *setting)
{
    struct wf_setting_source source = wf_setting_choose(setting, wf_files_get);
    return source.text && secure_getenv(source.variable) ? source.text : "";
}

enum wf_cause wf_environment_start(struct wf_error *err)
{
    pthread_mutex_lock(&lock);
    if (!starter) {
        wf_files_start(file_named_by(WF_SETTING(conf_file)), &found);
        if (wf_env_plugin_start(file_named_by(WF_SETTING(env_plugin)), &found, &failure) != WF_OK)
            atomic_store_explicit(&failed, true, memory_order_relaxed);
        starter = getpid();
        if (found.plugin[0])
            atexit(stop_at_exit);
    }
    pthread_mutex_unlock(&lock);
    if (!wf_environment_has_failed())
        return WF_OK;
    *err = failure;
    return err->cause;
}

bool wf_environment_has_failed(void)
{
    return atomic_load_explicit(&failed, memory_order_relaxed);
}

static struct wf_variable in_turn(struct wf_variable (*get)(const char *), const char *name)
{
    pthread_mutex_lock(&lock);
    struct wf_variable variable = get(name);
    pthread_mutex_unlock(&lock);
    return variable;
}

struct wf_variable wf_environment_get(const char *name)
{
    return in_turn(wf_env_plugin_get, name);
}

struct wf_variable wf_environment_get_own(const char *name)
{
    return in_turn(wf_files_get, name);
}

const struct wf_environment_facts *wf_environment_facts(void)
{
    return &found;
}
