/* What the two threaded designs share. */
#pragma once

#include "server/worker.h"

/* The most that one accept phase takes, whatever --accept-limit says. */
#define KNOT_MAX_BATCH 1024

/* Waits for the listener, then runs one accept phase. Returns how many descriptors it stored. */
int knot_accept_batch(struct worker *worker, bool blocking_sockets, int fds[KNOT_MAX_BATCH]);

/* Starts a detached thread with a small stack. Returns 0 or an error number. */
int knot_start_thread(void *(*function)(void *), void *argument);
