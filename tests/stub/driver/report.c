/* report.c: keeping track of objects, and telling the test about misuse and leaks.
 *
 * The report is the file STUB_REPORT, which all processes of a job append lines to. */
#include "stub.h"

#include <fcntl.h>
#include <glob.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FREE_LIMIT_MS 10000 /* A free may also wait for a kernel that never ends. */

static struct list objects;
static long held[KIND_COUNT];

const char *kind_name(enum kind kind)
{
    static const char *const names[KIND_COUNT] = {
        [CONTEXT] = "context",
        [STREAM] = "stream",
        [EVENT] = "event",
        [MODULE] = "module",
        [FUNCTION] = "function",
        [GRAPH] = "graph",
        [NODE] = "node",
        [GRAPH_EXEC] = "executable-graph",
        [USER_OBJECT] = "user-object",
        [MEMORY_HANDLE] = "memory-handle",
        [DEVICE_MEMORY] = "device-memory",
        [HOST_MEMORY] = "host-memory",
        [REGISTRATION] = "host-registration",
        [RESERVATION] = "reservation",
        [MAPPING] = "mapping",
        [BINDING] = "multicast-binding",
        [ADAPTER_VIEW] = "adapter-view",
    };
    return names[kind];
}

void report(const char *format, ...)
{
    const char *path = getenv("STUB_REPORT");
    int fd = path ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (fd < 0)
        return;
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    dprintf(fd, "%d %s\n", getpid(), text);
    close(fd);
}

void report_misuse(const char *format, ...)
{
    char text[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    report("misuse %s: %s", current_call, text);
    fprintf(stderr, "stub driver: %s: %s\n", current_call, text);
}

void leaks_count(enum kind kind, int change)
{
    held[kind] += change;
}

void *object_create(enum kind kind, size_t bytes, CUcontext context)
{
    struct object *object = allocate(bytes);
    list_add(&objects, object);
    *object = (struct object){ kind, true, objects.count, context };
    leaks_count(kind, 1);
    return object;
}

void object_destroy(void *handle)
{
    struct object *object = handle;
    object->alive = false;
    leaks_count(object->kind, -1);
}

CUresult object_check(const void *handle, enum kind kind)
{
    const struct object *object = handle;
    CUresult code = kind == CONTEXT ? CUDA_ERROR_INVALID_CONTEXT : CUDA_ERROR_INVALID_HANDLE;
    if ((uintptr_t)handle < 4096 || object->kind != kind)
        return MISUSE(code, "%p is no %s", handle, kind_name(kind));
    if (!object->alive)
        return MISUSE(code, "the %s has been destroyed", kind_name(kind));
    if (object->context && !object->context->object.alive)
        return MISUSE(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the %s outlived its context",
                      kind_name(kind));
    return CUDA_SUCCESS;
}

/* Code may stay loaded and contexts open for the life of a process. */
static bool must_be_returned(enum kind kind)
{
    return kind != CONTEXT && kind != MODULE && kind != FUNCTION && kind != NODE;
}

long stub_held(void)
{
    long total = 0;
    pthread_mutex_lock(&big_lock);
    for (enum kind kind = CONTEXT; kind < KIND_COUNT; kind++)
        total += must_be_returned(kind) ? held[kind] : 0;
    pthread_mutex_unlock(&big_lock);
    return total;
}

static bool has_thread(const char *wanted)
{
    glob_t paths;
    bool found = false;
    if (glob("/proc/self/task/*/comm", GLOB_NOSORT, NULL, &paths) != 0)
        return false;
    for (size_t i = 0; i < paths.gl_pathc && !found; i++) {
        char name[32];
        FILE *file = fopen(paths.gl_pathv[i], "re");
        if (!file)
            continue;
        found = fgets(name, sizeof name, file) && strcmp(name, wanted) == 0;
        fclose(file);
    }
    globfree(&paths);
    return found;
}

void stub_await_frees(void)
{
    if (getenv("STUB_BLOCK"))
        return;
    for (int waited_ms = 0; waited_ms < FREE_LIMIT_MS && has_thread("weft-free\n"); waited_ms += 10)
        usleep(10000);
}

__attribute__((destructor)) static void report_leaks(void)
{
    if (!initialised)
        return;
    if (getenv("STUB_REPORT"))
        stub_await_frees();
    pthread_mutex_lock(&big_lock);
    for (enum kind kind = CONTEXT; kind < KIND_COUNT; kind++)
        if (held[kind] && must_be_returned(kind))
            report("leak %s %ld", kind_name(kind), held[kind]);
    pthread_mutex_unlock(&big_lock);
}
