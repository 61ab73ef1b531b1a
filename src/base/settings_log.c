/* base/settings_log.c: setting up the log, and logging the settings. */
#include "base/settings_log.h"

#include <stdlib.h>
#include <string.h>

#include "base/lock.h"
#include "base/log.h"
#include "base/log_file.h"
#include "base/unread.h"

#define COUNT_ROW(...) +1

WF_DEFINE_LOCK(lock)
static bool warned, warned_of_topics, listed_unread;
static char *logged[0 WF_SETTINGS(COUNT_ROW)]; /* the text that was last logged for each row */

static void log_trouble(enum wf_log_level level, const struct wf_error *why)
{
    wf_log(level, WF_THIS_RANK, "%s; %s", why->what, why->advice);
}

/* A bad value among these is unset for now, and an error when all are read. */
static void set_up_log(struct wf_settings *settings)
{
    struct wf_error why;
    wf_setting_read(WF_SETTING(debug), &settings->debug, &why);
    wf_setting_read(WF_SETTING(debug_file), settings->debug_file, &why);
    wf_setting_read(WF_SETTING(debug_subsystems), settings->debug_subsystems, &why);
    wf_log_set_level(settings->debug == WF_UNSET ? WF_LOG_ALWAYS : (int)settings->debug);
    if (wf_log_file_choose(settings->debug >= WF_LOG_WARN ? settings->debug_file : "", &why))
        log_trouble(WF_LOG_ALWAYS, &why);
    if (wf_log_set_topics(settings->debug_subsystems, &why) != WF_OK && !warned_of_topics) {
        log_trouble(WF_LOG_WARN, &why);
        warned_of_topics = true;
    }
    wf_log_write_held();
}

static void log_misspelt(const struct wf_unread *unread, void *context)
{
    (void)context;
    if (unread->misspelt)
        wf_log(WF_LOG_ALWAYS, WF_THIS_RANK, "%s", wf_unread_text(unread).text);
}

static void log_warnings(void)
{
    const struct wf_environment_facts *facts = wf_environment_facts();
    for (int i = 0; i < facts->warning_count; i++)
        wf_log(WF_LOG_ALWAYS, WF_THIS_RANK, "%s", facts->warnings[i]);
    wf_unread_each_unknown(log_misspelt, NULL);
    if (facts->plugin[0])
        wf_log_about(WF_LOG_INFO, WF_LOG_TOPIC(INIT) | WF_LOG_TOPIC(ENV), WF_THIS_RANK,
                     "ENV/Plugin: Using %s", facts->plugin);
}

static void log_unread(const struct wf_unread *unread, void *context)
{
    (void)context;
    if (!unread->misspelt)
        wf_log_about(WF_LOG_INFO, WF_LOG_TOPIC(ENV), WF_THIS_RANK, "%s",
                     wf_unread_text(unread).text);
}

static void log_values(void)
{
    for (size_t i = 0; i < wf_setting_count; i++) {
        struct wf_setting_source source = wf_setting_find(&wf_setting_table[i]);
        if (logged[i] && source.variable[0] && strcmp(logged[i], source.text) == 0)
            continue;
        free(logged[i]);
        logged[i] = source.variable[0] ? strdup(source.text) : NULL;
        bool placed = source.origin != WF_FROM_ENVIRONMENT;
        if (source.variable[0])
            wf_log_about(WF_LOG_INFO, WF_LOG_TOPIC(ENV), WF_THIS_RANK,
                         "%s set by environment to %s%s%s%s", source.variable,
                         wf_setting_show(&wf_setting_table[i], source.text), placed ? " (" : "",
                         placed ? source.place : "", placed ? ")" : "");
    }
    if (!listed_unread)
        wf_unread_each(log_unread, NULL);
    listed_unread = true;
}

enum wf_cause wf_settings_load(struct wf_settings *out, struct wf_error *err)
{
    wf_environment_start(err); /* Its error comes again below. */
    pthread_mutex_lock(&lock);
    set_up_log(out);
    if (!warned)
        log_warnings();
    warned = true;
    if (wf_log_wants(WF_LOG_TOPIC(ENV)))
        log_values();
    pthread_mutex_unlock(&lock);
    return wf_settings_read(out, err);
}
