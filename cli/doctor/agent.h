/* doctor/agent.h: the doctor's end on each host of a cluster.
 *
 * It reads orders from stdin, and answers each on stdout. An order's member "do" is one of:
 *
 *   examine   root, interfaces, timeout, fix
 *             -> checks, driver, repairable
 *   repair    -> the same
 *   listen    secret, host, first, last, lifetime_s
 *             -> address, port, interface, mtu, addresses; or error
 *   call      name, stream_ms, peers: [name, address, port, host]
 *             -> resolved, peers: [outcome, megabits, resolved]
 *   library   -> found
 *   id        rank, ranks, first, last: starts rank 0 of a job, and ends the listener
 *             -> id; or as for sum
 *   sum       id, and the same: starts another rank, and waits for the end of either
 *             -> outcome, error, forward, backward
 *
 * Names are resolved only where `stream_ms` is 0. */
#pragma once

/* Ends with its input, or after an hour without an order. Gives the exit status. */
int wf_agent_main(void);
