/* node/tree.c: reading the kernel's files under a root. */
#include "node/tree.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A path that does not fit becomes "", which names no file. */
__attribute__((format(printf, 3, 0))) static void join(char path[PATH_MAX], const char *root,
                                                       const char *format, va_list arguments)
{
    int head = snprintf(path, PATH_MAX, "%s", root);
    if (head >= PATH_MAX ||
        vsnprintf(path + head, (size_t)(PATH_MAX - head), format, arguments) >= PATH_MAX - head)
        path[0] = '\0';
}

#define DECLARE_PATH(path)               \
    char path[PATH_MAX];                 \
    va_list arguments;                   \
    va_start(arguments, format);         \
    join(path, root, format, arguments); \
    va_end(arguments)

static int open_path(const char *path)
{
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

static size_t read_up_to(int fd, char *data, size_t room)
{
    size_t length = 0;
    for (ssize_t got; length < room && (got = read(fd, data + length, room - length)) > 0;)
        length += (size_t)got;
    return length;
}

static size_t read_path(const char *path, void *data, size_t room)
{
    int fd = open_path(path);
    if (fd < 0)
        return 0;
    size_t length = read_up_to(fd, data, room);
    close(fd);
    return length;
}

static bool read_text(const char *path, char *text, size_t room)
{
    size_t length = read_path(path, text, room - 1);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        length--;
    text[length] = '\0';
    return length > 0;
}

int wf_tree_open(const char *root, const char *format, ...)
{
    DECLARE_PATH(path);
    return open_path(path);
}

bool wf_tree_has(const char *root, const char *format, ...)
{
    DECLARE_PATH(path);
    struct stat status;
    return lstat(path, &status) == 0;
}

size_t wf_tree_bytes(const char *root, void *data, size_t room, const char *format, ...)
{
    DECLARE_PATH(path);
    return read_path(path, data, room);
}

bool wf_tree_text(const char *root, char *text, size_t room, const char *format, ...)
{
    DECLARE_PATH(path);
    return read_text(path, text, room);
}

int64_t wf_tree_number(const char *root, const char *format, ...)
{
    DECLARE_PATH(path);
    char text[32], *end;
    read_text(path, text, sizeof text);
    int64_t value = strtoll(text, &end, strncmp(text, "0x", 2) == 0 ? 16 : 10);
    return end == text ? -1 : value;
}

bool wf_tree_link(const char *root, char target[PATH_MAX], const char *format, ...)
{
    DECLARE_PATH(path);
    ssize_t length = readlink(path, target, PATH_MAX - 1);
    target[length < 0 ? 0 : length] = '\0';
    return length > 0;
}

char *wf_tree_tail(int fd, size_t most)
{
    char *text = malloc(most + 1);
    if (!text)
        return NULL;
    if (lseek(fd, -(off_t)most, SEEK_END) < 0)
        lseek(fd, 0, SEEK_SET);
    size_t length = read_up_to(fd, text, most);
    for (char *nul = text; (nul = memchr(nul, '\0', length - (size_t)(nul - text)));)
        *nul = ' ';
    text[length] = '\0';
    return text;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

struct wf_folder wf_folder_list(const char *root, const char *format, ...)
{
    DECLARE_PATH(path);
    struct wf_folder folder = { 0 };
    folder.count = scandir(path, &folder.entries, is_visible, versionsort);
    return folder;
}

void wf_folder_free(struct wf_folder *folder)
{
    for (int i = 0; i < folder->count; i++)
        free(folder->entries[i]);
    free(folder->entries);
}
