/* Watches the queues of the TCP sockets that traced processes listen on. */
#pragma once

#include "snapshot.h"

void listeners_start(const struct targets *targets, const struct snapshot *snapshot);
/* Looks at the queues, unless it has just done so. */
void listeners_sample(void);
/* Prints nothing if a target's network namespace is closed to us. */
void print_listeners(const struct snapshot *snapshot);
