/* judge.h: the director's checks of the seats' records, and its totals. */
#pragma once

/* Once all seats are done. Fails the run if the round went wrong. */
void judge_round(void);

/* The script and the records, on stderr. */
void judge_describe_round(void);

void judge_print_totals(void);
