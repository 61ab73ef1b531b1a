/* base/roll_call.h: how `weft run` learns that its program has ended up on Weft.
 *
 * It names a datagram socket in the environment, and the libraries send to that as they start
 * work. The socket is abstract, so it leaves no file, and on another host the name leads nowhere.
 */
#pragma once
#include <stdbool.h>

/* For the programs that are started from here on. Gives a descriptor, or -1 if there can be none,
 * or if a `weft run` further out is listening already. */
int wf_roll_call_open(void);

/* Whether any process has called wf_roll_call_answer. Does not wait. */
bool wf_roll_call_has_heard(int roll_call);

/* Never waits or fails, and without a roll call makes no system call. It reads the environment. */
void wf_roll_call_answer(void);
