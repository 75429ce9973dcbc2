#include "server/mechanisms/epoll.h"

#include <errno.h>
#include <string.h>

#include "common/process.h"
#include "server/calls.h"

void epoll_backend_init(struct epoll_backend *epoll)
{
    epoll->fd = epoll_create1(0);
    if (epoll->fd < 0)
        fail("cannot create an epoll instance: %s.", strerror(errno));
}

void epoll_backend_create(struct worker *worker)
{
    worker->backend = allocate(1, sizeof(struct epoll_backend));
    epoll_backend_init(worker->backend);
}

bool epoll_backend_control(struct worker *worker, int operation, int fd, uint32_t events)
{
    struct epoll_backend *epoll = worker->backend;
    struct epoll_event event = {.events = events, .data.fd = fd};
    return COUNTED(CALL_EPOLL_CTL, epoll_ctl(epoll->fd, operation, fd, &event)) == 0;
}

bool epoll_watch_once(struct worker *worker, int fd, unsigned before, unsigned after,
                      uint32_t events)
{
    if (before && after)
        return true;
    return epoll_backend_control(worker, after ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, fd, events);
}

static unsigned readiness(uint32_t events)
{
    if (events & (EPOLLERR | EPOLLHUP))
        return READABLE | WRITABLE | READ_TO_THE_END;
    return (events & EPOLLIN ? READABLE : 0) | (events & EPOLLOUT ? WRITABLE : 0) |
           (events & EPOLLRDHUP ? READ_TO_THE_END : 0);
}

void epoll_backend_wait(struct worker *worker, int timeout_ms)
{
    struct epoll_backend *epoll = worker->backend;
    int count =
        COUNTED(CALL_EPOLL_WAIT, epoll_wait(epoll->fd, epoll->events, MAX_EVENTS, timeout_ms));
    count_wait(count);
    for (int i = 0; i < count; i++)
        loop_mark_ready(worker, epoll->events[i].data.fd, readiness(epoll->events[i].events));
}
