/* Level-triggered, with an epoll_ctl at each change between reading and writing. */
#include "server/mechanisms/epoll.h"

static bool watch(struct worker *worker, int fd, unsigned before, unsigned after)
{
    int operation = !before ? EPOLL_CTL_ADD : !after ? EPOLL_CTL_DEL : EPOLL_CTL_MOD;
    return epoll_backend_control(worker, operation, fd, epoll_events_for(after));
}

const struct mechanism epoll_lt_mechanism = {
    .name = "epoll-lt",
    .create = epoll_backend_create,
    .run = loop_run,
    .trigger = TRIGGER_LEVEL,
    .watch = watch,
    .wait = epoll_backend_wait,
};
