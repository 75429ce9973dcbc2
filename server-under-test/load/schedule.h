/*
 * Decides when each request starts, and scores it. There are three ways:
 *   closed loop  each client asks again as soon as it is answered;
 *   arrivals     new connections come at a fixed rate, whatever the server does;
 *   spread       a fixed rate of requests is dealt in turn to persistent connections.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* `capacity` is how many connections the descriptor limit leaves room for. Returns the time. */
uint64_t schedule_begin(long capacity);
/* Starts what is due and times out what is overdue. Returns when to call again at the latest. */
uint64_t schedule_advance(uint64_t time_ns);
/* Starts nothing that is due after this time. */
void schedule_stop(uint64_t time_ns);
/* Whether every request that there will be has ended. */
bool schedule_is_finished(uint64_t time_ns);
