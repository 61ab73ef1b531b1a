/* fakes/dying.c: a library that says $LAST_WORDS as it is loaded, and ends as $ENDING has it. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

__attribute__((constructor)) static void die(void)
{
    const char *words = getenv("LAST_WORDS"), *ending = getenv("ENDING");
    fputs(words ? words : "", stderr);
    if (!ending || strcmp(ending, "killed") == 0)
        raise(SIGKILL);
    _exit(ending ? (int)strtol(ending, NULL, 10) : 0);
}
