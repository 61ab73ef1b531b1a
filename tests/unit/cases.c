/* unit/cases.c: the main function of a program of test cases. */
#include "cases.h"

static struct {
    const char *name;
    void (*run)(void);
} cases[128];
static size_t case_count;
static const char *argument = "";

void case_enlist(const char *name, void (*run)(void))
{
    assert(case_count < WF_LENGTH(cases));
    cases[case_count].name = name;
    cases[case_count++].run = run;
}

const char *case_argument(void)
{
    return argument;
}

void case_skip(const char *why)
{
    puts(why);
    exit(SKIP_STATUS);
}

uint64_t case_random(void)
{
    static uint64_t state;
    uint64_t value = state += 0x9e3779b97f4a7c15;
    for (int i = 0; i < 2; i++)
        value = (value ^ value >> 32) * 0xd1342543de82ef95;
    return value ^ value >> 32;
}

int main(int argc, char **argv)
{
    if (argc > 2)
        argument = argv[2];
    for (size_t i = 0; argc > 1 && i < case_count; i++) {
        if (strcmp(argv[1], cases[i].name) == 0) {
            cases[i].run();
            return EXIT_SUCCESS;
        }
    }
    printf("usage: %s CASE [ARGUMENT]\ncases:\n", argv[0]);
    for (size_t i = 0; i < case_count; i++)
        printf("  %s\n", cases[i].name);
    return 2;
}
