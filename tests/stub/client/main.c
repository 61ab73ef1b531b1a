/* main.c: the client's command line. */
#include "client.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static const char usage[] = "usage: stub_client SCENARIO LAYOUT RANKS\n"
                            "\n"
                            "RANKS is a number, or a letter for each rank that names its host.\n"
                            "\n"
                            "  all        one thread a host; on one, through ncclCommInitAll\n"
                            "  threads    a thread a rank\n"
                            "  processes  a process a rank, which sees all GPUs\n"
                            "  isolated   ... which sees only its own\n"
                            "  rotated    ... which sees all, each in another order\n";

/* A sweep runs again and again, with the next driver call failing each time. */
static const struct scenario {
    const char *name;
    void (*body)(struct team *);
    enum { PLAIN, BARE, SWEEP } style;
} scenarios[] = {
    { "init", run_init, BARE },
    { "cycles", run_cycles, PLAIN },
    { "collectives", run_collectives, PLAIN },
    { "windows", run_windows, PLAIN },
    { "split", run_split, PLAIN },
    { "first_use_in_capture", run_first_use_in_capture, PLAIN },
    { "order", run_order, PLAIN },
    { "sleep", run_sleep, PLAIN },
    { "destroy", run_destroy, PLAIN },
    { "abort", run_abort, PLAIN },
    { "destroy_in_replay", run_destroy_in_replay, PLAIN },
    { "reset", run_reset, PLAIN },
    { "abort_in_deregister", run_abort_in_deregister, PLAIN },
    { "shrink_behind_the_driver", run_shrink_behind_the_driver, PLAIN },
    { "destroy_under_status", run_destroy_under_status, PLAIN },
    { "deregister_under_graph", run_deregister_under_graph, PLAIN },
    { "destroy_beside_other_work", run_destroy_beside_other_work, PLAIN },
    { "multicast_calls", run_multicast_calls, PLAIN },
    { "multicast_windows", run_multicast_windows, PLAIN },
    { "multicast_crowd", run_multicast_crowd, PLAIN },
    { "multicast_mismatch", run_multicast_mismatch, PLAIN },
    { "multicast_stuck", run_multicast_stuck, PLAIN },
    { "failing_init", run_failing_init, SWEEP },
    { "failing_window", run_failing_window, SWEEP },
    { "failing_suspend", run_failing_suspend, SWEEP },
    { "failing_resume", run_failing_resume, SWEEP },
};

struct fault *fault;

int main(int argc, char **argv)
{
    const struct scenario *scenario = NULL;
    char hosts[MAX_RANKS + 1] = "";
    bool lettered = argc == 4 && isalpha((unsigned char)argv[3][0]);
    long ranks = lettered ? (long)strlen(argv[3]) : argc == 4 ? strtol(argv[3], NULL, 10) : 0;
    for (int i = 0; ranks >= 1 && ranks <= MAX_RANKS && i < LENGTH(scenarios); i++)
        if (strcmp(argv[1], scenarios[i].name) == 0)
            scenario = &scenarios[i];
    if (!scenario) {
        fputs(usage, stderr);
        return 2;
    }
    memcpy(hosts, lettered ? argv[3] : "aaaaaaaa", (size_t)ranks);
    setvbuf(stdout, NULL, _IOLBF, 0);
    fault = mmap(NULL, sizeof *fault, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(fault != MAP_FAILED);
    do {
        *fault = (struct fault){ .nth = fault->nth + 1 };
        crew_run(argv[2], hosts, scenario->body, scenario->style == BARE);
    } while (scenario->style == SWEEP && fault->injected);
    return 0;
}
