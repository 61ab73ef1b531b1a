/* observe/plugins.h: finding a process's tuner or profiler. */
#pragma once
#include "base/plugin.h"
#include "observe/subject.h"

/* Starts as zeros, but for the kind. */
struct wf_plugin_search {
    struct wf_plugin_kind kind;
    bool done;
    char name[sizeof((struct wf_settings *)0)->tuner_plugin]; /* that was asked for */
    struct wf_plugin_file file;
};

/* The plugin that `name` stands for. If it has no file, a network plugin's file may hold one. One
 * that cannot be used gets a message, and the result then has no table. The outcome is kept for as
 * long as the name stays the same. Thread-safe. */
struct wf_plugin_file wf_plugin_search(struct wf_plugin_search *search, const char *name,
                                       const struct wf_subject *subject);

/* NCCL's number for a kind of call. */
int wf_nccl_function(unsigned kind);
