/*
 * Level-triggered, with reading and writing registered once; the loop drops unwanted events.
 * An open socket is nearly always writable, so this spins by design: that is what it demonstrates.
 */
#include "server/mechanisms/epoll.h"

static bool watch(struct worker *worker, int fd, unsigned before, unsigned after)
{
    return epoll_watch_once(worker, fd, before, after, EPOLLIN | EPOLLOUT);
}

const struct mechanism epoll2_mechanism = {
    .name = "epoll2",
    .create = epoll_backend_create,
    .run = loop_run,
    .trigger = TRIGGER_LEVEL,
    .watch = watch,
    .wait = epoll_backend_wait,
};
