/* status/puppet.c: a process that does what each line of its input says, and then prints a line.
 *
 * id                        makes a unique id, and prints it
 * init ID RANK RANKS NAME   makes the next communicator; ID and NAME are in hexadecimal
 * launch                    the same, from the launcher's variables
 * sum COMM COUNT            an all-reduce
 * recv COMM PEER
 * abort COMM
 * fork                      leaves a child that sleeps
 * stall FUNCTION            on the stub driver, the next call of FUNCTION never returns
 * version                   prints NCCL's
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "weft.h"

#define BUFFER_BYTES 4096

static ncclComm_t comms[8];
static int comm_count;
static void *buffer;

static char *word(void)
{
    static char none[1];
    char *next = strtok(NULL, " \n");
    return next ? next : none;
}

static int number(void)
{
    return (int)strtol(word(), NULL, 10);
}

static void take_bytes(char *out)
{
    for (const char *digits = word(); digits[0]; digits += 2)
        *out++ = (char)strtol((char[]){ digits[0], digits[1], 0 }, NULL, 16);
}

static ncclResult_t make_id(void)
{
    ncclUniqueId id;
    ncclResult_t result = ncclGetUniqueId(&id);
    for (size_t i = 0; i < sizeof id.internal; i++)
        printf("%02x", (unsigned char)id.internal[i]);
    putchar(' ');
    return result;
}

static ncclResult_t init(void)
{
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    ncclUniqueId id;
    char name[256] = "";
    take_bytes(id.internal);
    int rank = number(), ranks = number();
    take_bytes(name);
    config.commName = name;
    return ncclCommInitRankConfig(&comms[comm_count++], ranks, id, rank, &config);
}

static void sleep_for_ever(void *unused)
{
    (void)unused;
    for (;;)
        pause();
}

static ncclResult_t stall(void)
{
    static char function[64];
    void (*before_call)(const char *, void (*)(void *), void *);
    void *symbol = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "stub_before_call");
    memcpy(&before_call, &symbol, sizeof symbol);
    snprintf(function, sizeof function, "%s", word());
    before_call(function, sleep_for_ever, NULL);
    return ncclSuccess;
}

static ncclResult_t use_communicator(const char *command)
{
    ncclComm_t comm = comms[number()];
    if (strcmp(command, "abort") == 0)
        return ncclCommAbort(comm);
    ncclResult_t result = buffer ? ncclSuccess : ncclMemAlloc(&buffer, BUFFER_BYTES);
    if (result != ncclSuccess)
        return result;
    if (strcmp(command, "recv") == 0)
        return ncclRecv(buffer, 1, ncclInt, number(), comm, NULL);
    return ncclAllReduce(buffer, buffer, (size_t)number(), ncclInt, ncclSum, comm, NULL);
}

static int obey(const char *command)
{
    int version = 0;
    if (strcmp(command, "id") == 0)
        return make_id();
    if (strcmp(command, "init") == 0)
        return init();
    if (strcmp(command, "launch") == 0)
        return weft_comm_init_from_env(&comms[comm_count++]);
    if (strcmp(command, "stall") == 0)
        return stall();
    if (strcmp(command, "version") == 0)
        return ncclGetVersion(&version) == ncclSuccess ? version : -1;
    if (strcmp(command, "fork") != 0)
        return use_communicator(command);
    if (fork() == 0)
        sleep_for_ever(NULL);
    return ncclSuccess;
}

int main(void)
{
    for (char line[1024]; fgets(line, sizeof line, stdin); fflush(stdout))
        printf("%d\n", obey(strtok(line, " \n")));
    _exit(0);
}
