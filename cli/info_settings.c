/* info_settings.c: each setting and its source, and the variables that have no effect. */
#include "info_settings.h"

#include <string.h>

#include "base/nccl_variables.h"
#include "base/unread.h"

/* Gives "" for a good value. */
static const char *read_setting(const struct wf_setting *setting, struct wf_settings *settings,
                                char problem[WF_ERROR_TEXT_BYTES])
{
    struct wf_error err;
    problem[0] = '\0';
    if (wf_setting_read(setting, (char *)settings + setting->offset, &err) != WF_OK)
        wf_error_text(&err, problem);
    return problem;
}

int wf_info_read_settings(struct wf_settings *settings)
{
    int bad = 0;
    for (size_t i = 0; i < wf_setting_count; i++) {
        char problem[WF_ERROR_TEXT_BYTES];
        bad += *read_setting(&wf_setting_table[i], settings, problem) != '\0';
    }
    return bad;
}

static const char *source_name(const struct wf_setting_source *source)
{
    return source->variable[0] ? source->variable : "default";
}

static void print_setting(const struct wf_setting *setting, bool verbose)
{
    struct wf_setting_source source = wf_setting_find(setting);
    char problem[WF_ERROR_TEXT_BYTES];
    struct wf_settings scratch;
    printf("%-26s %-18s %s", setting->name,
           source.text ? wf_setting_show(setting, source.text) : "unset", source_name(&source));
    if (source.origin != WF_FROM_ENVIRONMENT && source.origin != WF_FROM_DEFAULT)
        printf(" (%s)", source.place);
    putchar('\n');
    if (*read_setting(setting, &scratch, problem))
        printf("    Error: %s\n", problem);
    if (verbose)
        printf("    %s\n", setting->help);
    if (verbose && setting->aliases[0])
        printf("    Also read from: %s\n", setting->aliases);
}

static void print_unread(const struct wf_unread *unread, void *context)
{
    bool *first = context;
    printf("%s%-10s %s\n", *first ? "\n" : "", unread->misspelt ? "Warning" : "Unused",
           wf_unread_text(unread).text);
    *first = false;
}

void wf_info_print_settings(bool verbose)
{
    const struct wf_environment_facts *facts = wf_environment_facts();
    for (int i = 0; i < facts->file_count; i++)
        printf("File       %s\n", facts->files[i]);
    if (facts->plugin[0])
        printf("Env plugin %s\n", facts->plugin);
    for (int i = 0; i < facts->warning_count; i++)
        printf("Warning    %s\n", facts->warnings[i]);
    printf("\n%-26s %-18s %s\n", "Setting", "Value", "Source");
    for (size_t i = 0; i < wf_setting_count; i++)
        print_setting(&wf_setting_table[i], verbose);
    wf_unread_each(print_unread, &(bool){ true });
}

static void write_setting(struct wf_json *json, const struct wf_setting *setting)
{
    struct wf_setting_source source = wf_setting_find(setting);
    char problem[WF_ERROR_TEXT_BYTES], allowed[WF_ALLOWED_BYTES];
    struct wf_settings scratch;
    wf_json_object(json, setting->name);
    wf_json_string(json, "value", wf_setting_show(setting, source.text));
    wf_json_string(json, "source", source_name(&source));
    wf_json_string(json, "origin", source.place);
    wf_json_string(json, "default", setting->fallback);
    wf_json_string(json, "aliases", setting->aliases);
    wf_setting_allowed(setting, allowed);
    wf_json_string(json, "allowed", allowed);
    wf_json_string(json, "error", *read_setting(setting, &scratch, problem) ? problem : NULL);
    wf_json_string(json, "help", setting->help);
    wf_json_end(json);
}

static void write_unread(const struct wf_unread *unread, void *json)
{
    wf_json_object(json, NULL);
    wf_json_string(json, "name", unread->name);
    wf_json_string(json, "origin", unread->variable.place);
    wf_json_string(json, "reason", unread->reason);
    wf_json_string(json, "nearest", unread->nearest[0] ? unread->nearest : NULL);
    wf_json_end(json);
}

static void write_nccl_variable(struct wf_json *json, const char *name)
{
    const struct wf_setting *setting = wf_setting_named(name);
    const struct wf_nccl_variable *listed = wf_nccl_variable_named(name);
    wf_json_object(json, name);
    wf_json_string(json, "support", !setting ? "no effect" : listed ? "differs" : "works");
    wf_json_string(json, "setting", setting ? setting->name : NULL);
    wf_json_string(json, "note", listed ? listed->note : NULL);
    wf_json_end(json);
}

static void write_nccl_variables(struct wf_json *json)
{
    wf_json_object(json, "nccl_variables");
    for (size_t i = 0; i < wf_setting_count; i++) {
        for (const char *rest = wf_setting_table[i].aliases; (rest = strstr(rest, "NCCL_"));
             rest++) {
            char alias[64];
            snprintf(alias, sizeof alias, "%.*s", (int)strcspn(rest, " "), rest);
            write_nccl_variable(json, alias);
        }
    }
    for (size_t i = 0; i < wf_nccl_variable_count; i++)
        if (!wf_setting_named(wf_nccl_variables[i].name))
            write_nccl_variable(json, wf_nccl_variables[i].name);
    wf_json_end(json);
}

static void write_texts(struct wf_json *json, const char *key, const char *const *texts, int count)
{
    wf_json_array(json, key);
    for (int i = 0; i < count; i++)
        wf_json_string(json, NULL, texts[i]);
    wf_json_end(json);
}

void wf_info_write_settings(struct wf_json *json)
{
    const struct wf_environment_facts *facts = wf_environment_facts();
    write_texts(json, "files", facts->files, facts->file_count);
    wf_json_string(json, "env_plugin", facts->plugin[0] ? facts->plugin : NULL);
    wf_json_object(json, "settings");
    for (size_t i = 0; i < wf_setting_count; i++)
        write_setting(json, &wf_setting_table[i]);
    wf_json_end(json);
    wf_json_array(json, "unused");
    wf_unread_each(write_unread, json);
    wf_json_end(json);
    write_nccl_variables(json);
    write_texts(json, "warnings", facts->warnings, facts->warning_count);
}
