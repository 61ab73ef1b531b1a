/* node/distance.h: how far apart two PCI devices are, in the words of NCCL_NET_GDR_LEVEL. */
#pragma once
#include <stdbool.h>

enum wf_distance {
    WF_SAME_DEVICE,
    WF_ONE_SWITCH,
    WF_SEVERAL_SWITCHES,
    WF_SAME_CPU,
    WF_ANY_DISTANCE, /* also where /sys does not tell */
};

/* Both are names such as 0000:1b:00.0, or "". */
enum wf_distance wf_distance_between(const char *root, const char *first, const char *second);

/* "PIX", and so on. */
const char *wf_distance_name(enum wf_distance distance);

/* Takes a name in any case, or a number. An empty text or a negative number leaves *out alone.
 * False for anything else. */
bool wf_distance_parse(const char *text, enum wf_distance *out);
