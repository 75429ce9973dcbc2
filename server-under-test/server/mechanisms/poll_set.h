/* A dense array for poll: the poll mechanism, and the signal mechanisms' way to recover. */
#pragma once

#include <poll.h>

#include "server/loop.h"

struct poll_set {
    struct pollfd *entries;
    int *position_of; /* by descriptor */
    int size;
};

void poll_set_init(struct poll_set *set, int descriptor_limit);
/* These two need `worker->backend` to be, or to start with, a struct poll_set. */
bool poll_set_watch(struct worker *worker, int fd, unsigned before, unsigned after);
void poll_set_wait(struct worker *worker, int timeout_ms);

static inline short poll_events_for(unsigned interest)
{
    return interest == READABLE ? POLLIN : POLLOUT;
}

static inline unsigned poll_readiness(long events)
{
    if (events & (POLLERR | POLLHUP))
        return READABLE | WRITABLE;
    return (events & POLLIN ? READABLE : 0) | (events & POLLOUT ? WRITABLE : 0);
}
