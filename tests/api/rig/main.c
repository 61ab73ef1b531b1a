/* rig/main.c: the command line of the scenario program. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "rig/crew.h"
#include "rig/device.h"

static const char usage[] =
    "usage: scenarios processes|threads NAME[,OPTION=VALUE]... ...\n"
    "       scenarios size NAME[,OPTION=VALUE]... ...\n"
    "       scenarios list\n"
    "\n"
    "Runs each named scenario, with processes or threads as its ranks. Any unambiguous start of\n"
    "a name will do. WEFT_DEVICE=gpu puts the buffers on the GPU; processes then need\n"
    "`weft run --mps`, and threads CUDA_DEVICE_MAX_CONNECTIONS=32.\n"
    "With TEST_BOARD=FILE, a new file, each process is one rank that srun or mpirun has started;\n"
    "`size` prints how many there must be.\n"
    "\n"
    "  ranks=N       1 to 16; each scenario has a default\n"
    "  deadline=S    seconds (20)\n"
    "  WEFT_NAME=V   a variable of the environment, for this scenario alone\n"
    "  hosts=DIGITS  a digit from 1 for each rank in turn: its NCCL_HOSTID, from then on\n"
    "                (TEST_HOSTS may list a pid for each digit, whose namespaces the rank enters)\n"
    "For random programs:\n"
    "  seed=N        of the first program (1); the next have N + 1 and so on\n"
    "  programs=N    how many (4)\n"
    "  max_bytes=N   the largest buffer (262144)\n"
    "  one_thread=1  one thread drives all ranks\n";

static bool fits(const struct job *job, bool as_threads, int index, int count)
{
    unsigned traits = job->scenario->traits;
    const char *why = NULL;
    if (traits & (device_is_gpu() ? CPU_ONLY : GPU_ONLY))
        why = "is not for this device";
    else if (traits & PROCESSES_ONLY && as_threads)
        why = "needs processes";
    else if (traits & LAST_JOB && index < count - 1)
        why = "must come last";
    else if (traits & UNATTACHED && count > 1)
        why = "must run alone";
    if (why)
        fprintf(stderr, "%s %s\n", job->text, why);
    return !why;
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "list") == 0) {
        scenario_list();
        return 0;
    }
    bool as_threads = argc > 1 && strcmp(argv[1], "threads") == 0;
    bool counting = argc > 1 && strcmp(argv[1], "size") == 0;
    if (argc < 3 || (!as_threads && !counting && strcmp(argv[1], "processes") != 0)) {
        fputs(usage, stderr);
        return 2;
    }
    device_choose();
    int count = argc - 2;
    struct job *jobs = calloc((size_t)count, sizeof *jobs);
    bool valid = jobs != NULL;
    for (int i = 0; valid && i < count; i++)
        valid = job_parse(&jobs[i], argv[2 + i]) && fits(&jobs[i], as_threads, i, count);
    /* The watchdog reads the jobs until the process ends. */
    if (valid && !counting)
        exit(crew_run(jobs, count, as_threads));
    if (valid)
        printf("%d\n", crew_size(jobs, count));
    free(jobs);
    return valid ? 0 : 2;
}
