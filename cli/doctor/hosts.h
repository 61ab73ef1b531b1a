/* doctor/hosts.h: host lists as pdsh and Slurm write them, and host files. */
#pragma once
#include "base/error.h"
#include "base/portable.h"

#define WF_MAX_HOSTS 4096 /* counting those that are excluded */
#define WF_NAME_BYTES 256
#define WF_MAX_HOST_DIGITS 9 /* of a number in brackets */

/* Start from zero. A name is [USER@]HOST, made of letters, digits and "._-:", and neither part
 * starts with a dash. So no name can pass for an option or for shell code. */
struct wf_hosts {
    size_t count, expansions;
    struct wf_host_entry {
        char name[WF_NAME_BYTES];
        bool excluded;
    } entries[WF_MAX_HOSTS];
    uint16_t slots[2 * WF_MAX_HOSTS]; /* a hash table of positions plus one */
};

/* Adds the hosts of a list, or of the contents of the host file `file` unless that is NULL. An
 * error shows the spot. */
enum wf_cause wf_hosts_parse(struct wf_hosts *hosts, const char *text, size_t bytes,
                             const char *file, struct wf_error *err);

/* Adds what a value of --hosts names: a list, ^FILE, or a file. */
enum wf_cause wf_hosts_add(struct wf_hosts *hosts, const char *value, struct wf_error *err);

/* Drops the excluded hosts, after which none can be added. It fails if no host is left. */
enum wf_cause wf_hosts_finish(struct wf_hosts *hosts, struct wf_error *err);

/* Writes names as a list, such as n[01-03,07]. One that does not fit ends with "...". */
void wf_hosts_compress(char *text, size_t room, const char *const *names, size_t count);

/* A name without its user. */
const char *wf_hosts_bare(const char *name);
