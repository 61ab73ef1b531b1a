/* unit/pair.h: two processes that pass for different hosts, and have a session. */
#pragma once
#include "base/clock.h"
#include "cases.h"
#include "control/gather.h"

#define PATIENCE_NS (60 * WF_SECOND)

#define MUST(call) EXPECT((call) == WF_OK, "%s", err.what)

extern struct wf_settings settings;
extern struct wf_session *session;
extern int rank, peer;

/* Returns in both processes. */
void pair_start(void);

/* Ends the session. Rank 0 fails if rank 1 does. */
void pair_finish(void);
