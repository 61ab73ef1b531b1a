/* refusals.c: calls each function that is named, with zeros for its arguments, and prints the names
 * of those that say that they are not in this release. */
#include <dlfcn.h>
#include <nccl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Covers the registers and the stack of any of them. */
typedef void (*function_t)(long, long, long, long, long, long, long, long, ncclUniqueId);

static bool is_refused(const char *name)
{
    char words[128];
    snprintf(words, sizeof words, "%s: this call is not in this release", name);
    ((function_t)dlsym(RTLD_DEFAULT, name))(0, 0, 0, 0, 0, 0, 0, 0, (ncclUniqueId){ { 0 } });
    return strstr(ncclGetLastError(NULL), words) != NULL;
}

int main(int argc, char **argv)
{
    enum { REFUSED = 42 };
    for (int i = 1; i < argc; i++) {
        int status = 0;
        pid_t child = fork(); /* Not every function checks its pointers. */
        if (child == 0)
            _exit(is_refused(argv[i]) ? REFUSED : 0);
        if (child < 0 || waitpid(child, &status, 0) != child)
            return 1;
        if (WIFEXITED(status) && WEXITSTATUS(status) == REFUSED)
            dprintf(STDOUT_FILENO, "%s\n", argv[i]); /* The next child must inherit no buffer. */
    }
    return 0;
}
