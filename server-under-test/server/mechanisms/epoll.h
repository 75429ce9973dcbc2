/* What the four uses of epoll share. */
#pragma once

#include <sys/epoll.h>

#include "server/loop.h"

struct epoll_backend {
    int fd;
    struct epoll_event events[MAX_EVENTS];
};

void epoll_backend_init(struct epoll_backend *epoll);
void epoll_backend_create(struct worker *worker);
/* These two need `worker->backend` to be, or to start with, a struct epoll_backend. */
bool epoll_backend_control(struct worker *worker, int operation, int fd, uint32_t events);
void epoll_backend_wait(struct worker *worker, int timeout_ms);

/* A `watch` that registers `events` at the start, removes them at the end and changes nothing. */
bool epoll_watch_once(struct worker *worker, int fd, unsigned before, unsigned after,
                      uint32_t events);

static inline uint32_t epoll_events_for(unsigned interest)
{
    return interest == READABLE ? EPOLLIN : EPOLLOUT;
}
