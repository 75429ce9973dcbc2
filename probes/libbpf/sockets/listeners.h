/* Reports on the TCP sockets that traced processes listen on. */
#pragma once

#include "calls/snapshot.h"

void listeners_start(const struct snapshot *snapshot);
/* Looks at the queues, unless it has just done so. */
void listeners_sample(void);
/*
 * Prints nothing if a target's network namespace was closed to us at the start. Accepts on a
 * listener that we never saw, such as one that opened and closed between samples, are losses.
 */
void print_listeners(const struct snapshot *snapshot);
