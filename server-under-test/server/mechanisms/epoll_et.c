/* Edge-triggered: registered once, and the loop tracks each socket's readiness. */
#include "server/mechanisms/epoll.h"

static bool watch(struct worker *worker, int fd, unsigned before, unsigned after)
{
    return epoll_watch_once(worker, fd, before, after, EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET);
}

const struct mechanism epoll_et_mechanism = {
    .name = "epoll-et",
    .create = epoll_backend_create,
    .run = loop_run,
    .trigger = TRIGGER_EDGE,
    .watch = watch,
    .wait = epoll_backend_wait,
};
