/* base/unread.h: the NCCL_ and WEFT_ variables that are set, but that Weft does not read. */
#pragma once
#include "base/environment.h"

struct wf_unread {
    char name[96];
    struct wf_variable variable;
    const char *reason; /* why a variable of NCCL's has no effect; NULL for an unknown name */
    char nearest[48];   /* the known name that an unknown one resembles, or "" */
    bool misspelt;      /* it starts with WEFT_ and has a `nearest`, so it deserves a warning */
};

typedef void (*wf_unread_visitor)(const struct wf_unread *unread, void *context);

void wf_unread_each(wf_unread_visitor visit, void *context);

/* Only those with unknown names. A plugin cannot list its names, so they are the environment's. */
void wf_unread_each_unknown(wf_unread_visitor visit, void *context);

/* One sentence. It leaves out the value, which may be somebody's secret. */
struct wf_unread_text {
    char text[WF_ERROR_TEXT_BYTES];
} wf_unread_text(const struct wf_unread *unread);
