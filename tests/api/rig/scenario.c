/* rig/scenario.c: the list of scenarios, and reading jobs from the command line. */
#include "rig/scenario.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct scenario *scenarios, **last = &scenarios;

void scenario_add(struct scenario *scenario)
{
    *last = scenario;
    last = &scenario->next;
}

void scenario_list(void)
{
    static const char *const traits[] = { "cpu_only", "gpu_only", "one_thread", "processes_only",
                                          "last_job", "random",   "unattached" };
    for (const struct scenario *it = scenarios; it; it = it->next) {
        printf("%s", it->name);
        for (int bit = 0; bit < LENGTH(traits); bit++)
            if (it->traits >> bit & 1)
                printf(" %s", traits[bit]);
        printf("\n");
    }
}

static const struct scenario *find(const char *prefix)
{
    const struct scenario *found = NULL;
    int matches = 0;
    for (const struct scenario *it = scenarios; it; it = it->next) {
        if (strcmp(it->name, prefix) == 0)
            return it;
        if (strncmp(it->name, prefix, strlen(prefix)) == 0) {
            found = it;
            matches++;
        }
    }
    return matches == 1 ? found : NULL;
}

static bool set_option(struct job *job, const char *name, const char *value)
{
    if (isupper((unsigned char)*name) && job->setting_count < LENGTH(job->settings)) {
        job->settings[job->setting_count++] = (struct setting){ name, value };
        return true;
    }
    const struct {
        const char *name;
        uint64_t *field;
    } options[] = { { "ranks", &job->ranks },         { "seed", &job->seed },
                    { "programs", &job->programs },   { "max_bytes", &job->max_bytes },
                    { "deadline", &job->deadline_s }, { "one_thread", &job->one_thread },
                    { "hosts", &job->hosts } };
    for (int i = 0; i < LENGTH(options); i++) {
        if (strcmp(name, options[i].name) != 0)
            continue;
        char *end;
        *options[i].field = strtoull(value, &end, 0);
        return end != value && !*end;
    }
    return false;
}

static bool refuse(const struct job *job, const char *why)
{
    fprintf(stderr, "%s: %s\n", job->text, why);
    return false;
}

bool job_parse(struct job *out, const char *text)
{
    *out = (struct job){
        .text = text, .seed = 1, .programs = 4, .max_bytes = 256 * KIB, .deadline_s = 20
    };
    if (snprintf(out->words, sizeof out->words, "%s", text) >= LENGTH(out->words))
        return refuse(out, "too long");
    char *rest = out->words;
    if (!(out->scenario = find(strsep(&rest, ","))))
        return refuse(out, "this does not start the name of exactly one scenario");
    out->ranks = (uint64_t)out->scenario->ranks;
    out->one_thread = out->scenario->traits & ONE_THREAD;
    while (rest) {
        char *value = strsep(&rest, ","), *name = strsep(&value, "=");
        if (!value || !set_option(out, name, value))
            return refuse(out, "bad option");
    }
    if (out->ranks < 1 || out->ranks > MAX_RANKS)
        return refuse(out, "ranks is out of range");
    return true;
}
