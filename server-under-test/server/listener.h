#pragma once

#include "server/worker.h"

/* Gives each worker its non-blocking listener, shared or its own. Exits on failure. */
void listeners_open(struct worker *workers);
/* Prints "listening on ADDRESS:PORT" on standard error. */
void listener_announce(int listener);
