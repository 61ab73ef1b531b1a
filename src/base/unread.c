/* base/unread.c: finding the variables that have no effect, and what their names may stand for. */
#include "base/unread.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/nccl_variables.h"
#include "base/settings.h"

#define PREFIX_BYTES 5 /* of both WEFT_ and NCCL_ */
#define NAME_BYTES sizeof((struct wf_unread *)0)->name

/* plugins/postgres reads these. */
static const char *const of_plugins[] = { "WEFT_POSTGRES", "WEFT_POSTGRES_CLUSTER",
                                          "WEFT_POSTGRES_JOB", "WEFT_POSTGRES_TIMEOUT" };

static bool same_letter(const char *a, const char *b)
{
    return strncasecmp(a, b, 1) == 0;
}

/* How many letters must be added, dropped, changed or swapped with their neighbours. */
static size_t count_edits(const char *a, const char *b)
{
    size_t a_length = strlen(a), b_length = strlen(b), rows[3][NAME_BYTES] = { { 0 } };
    for (size_t i = 0; i <= a_length; i++) {
        size_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        for (size_t j = 0; j <= b_length; j++) {
            row[j] = i == 0 || j == 0 ? i + j
                                      : wf_min(wf_min(row[j - 1], above[j]) + 1,
                                               above[j - 1] + !same_letter(a + i - 1, b + j - 1));
            if (i > 1 && j > 1 && same_letter(a + i - 1, b + j - 2) &&
                same_letter(a + i - 2, b + j - 1))
                row[j] = wf_min(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

struct search {
    struct wf_unread *unread;
    size_t cost; /* of unread->nearest */
};

/* Suggests `meant` if the name is near `known`. Between equals, the same prefix wins. */
static void compare(struct search *search, const char *known, const char *meant)
{
    const char *name = search->unread->name, *given = name + PREFIX_BYTES;
    size_t length = strlen(given), allowed = wf_clamp(length / 3, 1, 3);
    size_t edits = count_edits(given, known + PREFIX_BYTES);
    if (length >= 4 && strncasecmp(given, known + PREFIX_BYTES, length) == 0)
        edits = wf_min(edits, allowed); /* It has been cut short. */
    size_t cost = 2 * edits + !same_letter(name, known);
    if (edits > allowed || cost >= search->cost)
        return;
    search->cost = cost;
    snprintf(search->unread->nearest, sizeof search->unread->nearest, "%s", meant);
}

static void find_nearest(struct wf_unread *unread)
{
    struct search search = { unread, SIZE_MAX };
    bool ours = same_letter(unread->name, "W");
    for (size_t i = 0; i < wf_setting_count; i++) {
        const struct wf_setting *setting = &wf_setting_table[i];
        compare(&search, setting->name, setting->name);
        for (const char *rest = setting->aliases; (rest = strstr(rest, "NCCL_")); rest++) {
            char alias[sizeof unread->nearest];
            snprintf(alias, sizeof alias, "%.*s", (int)strcspn(rest, " "), rest);
            compare(&search, alias, ours ? setting->name : alias);
        }
    }
    for (size_t i = 0; ours && i < WF_LENGTH(of_plugins); i++)
        compare(&search, of_plugins[i], of_plugins[i]);
    for (size_t i = 0; !ours && i < wf_nccl_variable_count; i++)
        compare(&search, wf_nccl_variables[i].name, wf_nccl_variables[i].name);
    unread->misspelt = ours && unread->nearest[0];
}

static bool is_known(const char *name)
{
    for (size_t i = 0; i < WF_LENGTH(of_plugins); i++)
        if (strcmp(name, of_plugins[i]) == 0)
            return true;
    return wf_setting_named(name) || wf_nccl_variable_named(name);
}

void wf_unread_each_unknown(wf_unread_visitor visit, void *context)
{
    for (char **entry = environ; entry && *entry; entry++) {
        if (strncasecmp(*entry, "WEFT_", PREFIX_BYTES) != 0 &&
            strncasecmp(*entry, "NCCL_", PREFIX_BYTES) != 0)
            continue;
        struct wf_unread unread = { 0 };
        snprintf(unread.name, sizeof unread.name, "%.*s", (int)strcspn(*entry, "="), *entry);
        unread.variable = wf_environment_get_own(unread.name);
        if (!unread.variable.text || !*unread.variable.text || is_known(unread.name))
            continue;
        find_nearest(&unread);
        visit(&unread, context);
    }
}

void wf_unread_each(wf_unread_visitor visit, void *context)
{
    for (size_t i = 0; i < wf_nccl_variable_count; i++) {
        const struct wf_nccl_variable *known = &wf_nccl_variables[i];
        if (wf_setting_named(known->name))
            continue;
        struct wf_unread unread = { .variable = wf_environment_get(known->name),
                                    .reason = known->note };
        snprintf(unread.name, sizeof unread.name, "%s", known->name);
        if (unread.variable.text && *unread.variable.text)
            visit(&unread, context);
    }
    wf_unread_each_unknown(visit, context);
}

struct wf_unread_text wf_unread_text(const struct wf_unread *unread)
{
    struct wf_unread_text out;
    char start[640];
    bool placed = unread->variable.origin != WF_FROM_ENVIRONMENT;
    snprintf(start, sizeof start, "%.512s%s%s", placed ? unread->variable.place : "",
             placed ? ": " : "", unread->name);
    if (unread->reason)
        snprintf(out.text, sizeof out.text, "%s has no effect: %s", start, unread->reason);
    else if (unread->nearest[0])
        snprintf(out.text, sizeof out.text, "%s is not a setting; did you mean %s?", start,
                 unread->nearest);
    else
        snprintf(out.text, sizeof out.text,
                 "%s is not a setting of Weft, though a plugin or the program may read it", start);
    return out;
}
