/* settings/conf.c: the lines of a settings file, and how its entries join the environment. */
#include "cases.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/conf.h"
#include "base/environment.h"

/* Gives "NUMBER:NAME=<VALUE>" or "NUMBER:PROBLEM" for each line, with nothing between them. */
static const char *parse(const char *text)
{
    static char out[1024];
    char *copy = strdup(text), *end = out;
    struct wf_conf_reader reader = { .at = copy, .end = copy + strlen(text) };
    *out = '\0';
    for (struct wf_conf_line line; wf_conf_next(&reader, &line);)
        end += line.problem ? sprintf(end, "%d:%s", line.number, line.problem)
                            : sprintf(end, "%d:%s=<%s>", line.number, line.name, line.value);
    free(copy);
    return out;
}

CASE(each_way_to_write_a_line_gives_the_value_that_was_meant)
{
    static const char *const examples[][2] = {
        { "A=1", "1:A=<1>" },
        { "\xef\xbb\xbf"
          "A=1\r\nB=2\rC=3\n\n\r\nD=4",
          "1:A=<1>2:B=<2>3:C=<3>6:D=<4>" },
        { " \tA \t= \tb c \t", "1:A=<b c>" },
        { "\xc2\xa0"
          "A\xc2\xa0=\xc2\xa0z\xc2\xa0\xe2\x80\x8b",
          "1:A=<z>" },
        { "export A=1\nexport\tB=2;\n  export  C = '3' ; # c", "1:A=<1>2:B=<2>3:C=<3>" },
        { "export=1\nexports=2", "1:export=<1>2:exports=<2>" },
        { "#A=1\n  # B=2\n; C=3\nD=4 # E=5", "4:D=<4>" },
        { "A=x#y\nB=#z\nC= # none\nD=\nE=''", "1:A=<x#y>2:B=<#z>3:C=<>4:D=<>5:E=<>" },
        { "A=\" a # 'b' \"\nB='\"\\'#c", "1:A=< a # 'b' >2:B=<\"\\>" },
        { "A=\"\\\" \\\\ \\$ \\n\"", "1:A=<\" \\ $ \\n>" },
        { "A==eth0,^ib\nB=ring;reduce:tree;", "1:A=<=eth0,^ib>2:B=<ring;reduce:tree;>" },
        { "A=host=x port=1 user='y'\nB= C=1", "1:A=<host=x port=1 user='y'>2:B=<C=1>" },
        { "A=$HOME/%s/caf\xc3\xa9\xff", "1:A=<$HOME/%s/caf\xc3\xa9\xff>" },
    };
    for (size_t i = 0; i < WF_LENGTH(examples); i++)
        EXPECT(strcmp(parse(examples[i][0]), examples[i][1]) == 0, "%s", parse(examples[i][0]));
}

CASE(a_line_that_could_be_misread_is_refused_and_the_next_is_read)
{
    static const char *const examples[][2] = {
        { "A", "NAME=value" },          { "A: 1", "NAME=value" },
        { "=1", "NAME=value" },         { "1A=1", "NAME=value" },
        { "[nccl]", "NAME=value" },     { "export A", "NAME=value" },
        { "setenv A=1", "NAME=value" }, { "A=\"1", "not closed" },
        { "A=\"1\\\"", "not closed" },  { "A='1'2", "follows the closing quote" },
        { "A=1 B=2", "two variables" }, { "export A=1; export B=2", "two variables" },
        { "A=1 \\", "backslash" },      { "A=\xe2\x80\x9cx\xe2\x80\x9d", "curly" },
    };
    for (size_t i = 0; i < WF_LENGTH(examples); i++) {
        char text[64];
        snprintf(text, sizeof text, "%s\nZ=9", examples[i][0]);
        const char *got = parse(text);
        EXPECT(strstr(got, examples[i][1]) && strstr(got, "2:Z=<9>"), "%s gave %s", text, got);
    }
}

CASE(entries_join_the_environment_and_its_old_list_stays_whole)
{
    static const char text[] = "FI_PROVIDER=efa\nTAKEN=file\nWEFT_DEBUG=warn\n";
    char path[64], *copy[1024];
    struct wf_error err;
    int fd = memfd_create("conf", 0);
    EXPECT(fd >= 0 && write(fd, text, strlen(text)) == (ssize_t)strlen(text), "%m");
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    clearenv();
    setenv("NCCL_CONF_FILE", path, 1);
    setenv("NCCL_ENV_PLUGIN", "none", 1);
    setenv("NCCL_DEBUG", "info", 1);
    setenv("TAKEN", "environment", 1);
    char **old = environ;
    size_t count = 0;
    while ((copy[count] = old[count]))
        count++;
    EXPECT(wf_environment_start(&err) == WF_OK, "%s", err.what);
    EXPECT(memcmp(old, copy, (count + 1) * sizeof *copy) == 0, "the old list has changed");
    const char *added = getenv("FI_PROVIDER"), *taken = getenv("TAKEN");
    EXPECT(added && strcmp(added, "efa") == 0, "FI_PROVIDER");
    EXPECT(taken && strcmp(taken, "environment") == 0, "TAKEN");
    EXPECT(!getenv("WEFT_DEBUG"), "a child process would prefer it to NCCL_DEBUG");

    EXPECT(wf_environment_get("FI_PROVIDER").origin == WF_FROM_USER_FILE, "at first");
    setenv("FI_PROVIDER", "tcp", 1);
    setenv("LATER", "1", 1);
    struct wf_variable changed = wf_environment_get("FI_PROVIDER");
    EXPECT(changed.origin == WF_FROM_ENVIRONMENT && !strcmp(changed.text, "tcp"), "after setenv");
}
