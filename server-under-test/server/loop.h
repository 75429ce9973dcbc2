/* The event loop that all readiness mechanisms share: get events, accept, work. */
#pragma once

#include "common/clock.h"
#include "server/worker.h"

/* The most that one wait returns, where the mechanism has such a limit. */
#define MAX_EVENTS 16384

void loop_run(struct worker *worker);

/* For a mechanism's `wait`. An event for a descriptor that has since been closed is harmless. */
void loop_mark_ready(struct worker *worker, int fd, unsigned events);
/* For a `wait` that learns only now that the kernel refused to watch this descriptor. */
void loop_abandon(struct worker *worker, int fd);

/* A wait's timeout, for the calls that take a timespec or NULL. */
static inline struct timespec *loop_timeout(int timeout_ms, struct timespec *storage)
{
    if (timeout_ms < 0)
        return NULL;
    *storage = timespec_from_ns((uint64_t)timeout_ms * NS_PER_MS);
    return storage;
}
