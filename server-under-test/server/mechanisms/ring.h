/* What the two users of io_uring share. */
#pragma once

#include <liburing.h>
#include <stdbool.h>

#define RING_ENTRIES 1024

bool ring_available(void);
void ring_init(struct io_uring *ring);
/* Submits what is queued and waits for that many completions, in exactly one call. */
void ring_enter(struct io_uring *ring, unsigned completions);
