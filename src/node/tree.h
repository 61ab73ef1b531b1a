/* node/tree.h: reading /proc, /sys and /var under a root, which is "" for this machine's own.
 *
 * A path starts with a slash and is given as a format. Thread-safe; a sick device's files can
 * block. */
#pragma once
#include <dirent.h>
#include <limits.h>

#include "base/portable.h"

#define WF_PATH_FORMAT(position) __attribute__((format(printf, position, (position) + 1)))

/* For reading, or -1 with errno set. A pipe in a file's place does not make it wait. */
int wf_tree_open(const char *root, const char *format, ...) WF_PATH_FORMAT(2);

bool wf_tree_has(const char *root, const char *format, ...) WF_PATH_FORMAT(2);

/* Reads up to `room` bytes as they are. Gives their number, 0 if the file cannot be read. */
size_t wf_tree_bytes(const char *root, void *data, size_t room, const char *format, ...)
    WF_PATH_FORMAT(4);

/* The start of a file, without white space at its end. False, and "", if there is nothing. */
bool wf_tree_text(const char *root, char *text, size_t room, const char *format, ...)
    WF_PATH_FORMAT(4);

/* A decimal or 0x number, or -1. */
int64_t wf_tree_number(const char *root, const char *format, ...) WF_PATH_FORMAT(2);

/* Where a symbolic link points. False, and "", if it is none. */
bool wf_tree_link(const char *root, char target[PATH_MAX], const char *format, ...)
    WF_PATH_FORMAT(3);

/* The last `most` bytes of a log, with spaces for NULs, or NULL. The caller frees it. */
char *wf_tree_tail(int fd, size_t most);

/* Names in order, without those that start with a dot. `count` is -1 if they cannot be listed. */
struct wf_folder {
    int count;
    struct dirent **entries;
};

struct wf_folder wf_folder_list(const char *root, const char *format, ...) WF_PATH_FORMAT(2);
void wf_folder_free(struct wf_folder *folder);
