/* settings/env_plugin.c: an environment plugin that shares no header with Weft.
 *
 * It answers NAME with the variable ANSWER_NAME, and, unless DEAF is set, then with NAME itself. It
 * tells on stderr what is done to it. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#ifndef VERSION
#define VERSION 1
#endif
#define JOIN(a, b) a##b
#define SYMBOL(version) JOIN(ncclEnvPlugin_v, version)

typedef void (*logger)(int, unsigned long, const char *, int, const char *, ...);

#if VERSION == 1
#define PARAMETERS uint8_t major, uint8_t minor, uint8_t patch, const char *suffix
#define SAY(level, text) (void)0
#else
#define PARAMETERS uint8_t major, uint8_t minor, uint8_t patch, const char *suffix, logger say
#define SAY(level, text) say(level, 128, __FILE__, __LINE__, "%s", text)
#endif

static int init(PARAMETERS)
{
    const char *result = getenv("INIT_RESULT");
    fprintf(stderr, "init %d.%d.%d%s\n", major, minor, patch, suffix);
    SAY(result ? 2 : 3, result ? "the vault is shut" : "the vault is open");
    return result ? (int)strtol(result, NULL, 10) : 0;
}

static int finalize(void)
{
    fputs("finalize\n", stderr);
    return 0;
}

/* Every answer overwrites the one before. */
static const char *get(const char *name)
{
    static char text[256];
    snprintf(text, sizeof text, "ANSWER_%s", name);
    const char *answer = getenv(text);
    if (!answer && !getenv("DEAF"))
        answer = getenv(name);
    snprintf(text, sizeof text, "%s", answer ? answer : "");
    return answer ? text : NULL;
}

const struct {
    const char *name;
    int (*init)(PARAMETERS);
    int (*finalize)(void);
    const char *(*get)(const char *name);
} SYMBOL(VERSION) = {
    "vault",
    init,
    finalize,
#ifndef HOLLOW
    get,
#endif
};
