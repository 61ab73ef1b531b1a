/* rank.h: the parts of a seat's process. */
#pragma once
#include "board.h"

struct team {
    ncclComm_t comm;
    int rank, ranks, seats[MAX_SEATS];
};

extern int my_seat;
extern struct record *my_record;

/* In seat.c: obeys the director until it says to quit. */
_Noreturn void seat_serve(int seat);

/* In rank.c. */
void rank_play(void);
void rank_join_late(void);

/* In call.c. Every call that can fail stands between these two. The second waits for a call that
 * goes on in the background and for the stream, records an error, and says whether all went well.
 */
void call_begin(enum phase phase);
bool call_end(ncclComm_t comm, ncclResult_t returned);

/* In steps.c. A step is false after an error. */
void steps_open(void);
void steps_close(void);
bool step_run(const struct team *team, const struct step *step);

/* Overwrites every buffer, as a program may once its work has ended. */
void steps_scribble(void);

/* Takes other memory for windows from now on. */
void steps_replace_windows(void);

/* In strike.c: this seat's fault, which strikes once the seat has passed its point. */
void strike_prepare(void);
void strike_pass(enum phase phase);
void strike_finish(void);

/* Sets the communicator that an abort or a revoke is for. It may be NULL. */
void strike_aim(ncclComm_t comm);

bool strike_has_aborted(void);

/* Whether this seat has aborted, or has revoked the communicator that is aimed at. */
bool strike_has_cancelled(void);

/* No revoke begins between these. */
void strike_hold_revoke(void);
void strike_allow_revoke(void);
