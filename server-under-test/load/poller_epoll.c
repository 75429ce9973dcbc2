#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>

#include "common/clock.h"
#include "common/process.h"
#include "load/poller.h"

static int epoll_fd;

void poller_init(void)
{
    /* The default slack would start every request 50 microseconds late. */
    prctl(PR_SET_TIMERSLACK, 1);
    epoll_fd = epoll_create1(0);
    if (epoll_fd < 0)
        fail("cannot create an epoll instance: %s.", strerror(errno));
}

bool poller_watch(struct watched *watched, bool for_writing)
{
    struct epoll_event event = {for_writing ? EPOLLOUT : EPOLLIN, {.ptr = watched}};
    int operation = watched->direction == WATCHING_NOTHING ? EPOLL_CTL_ADD : EPOLL_CTL_MOD;
    watched->direction = for_writing ? WATCHING_WRITES : WATCHING_READS;
    return epoll_ctl(epoll_fd, operation, watched->fd, &event) == 0;
}

void poller_dispatch(uint64_t timeout_ns)
{
    /* epoll_wait counts in milliseconds, and epoll_pwait2 is missing from older kernels. */
    if (timeout_ns > 0 && timeout_ns < NS_PER_MS) {
        struct timespec timeout = timespec_from_ns(timeout_ns);
        if (ppoll(&(struct pollfd){.fd = epoll_fd, .events = POLLIN}, 1, &timeout, NULL) <= 0)
            return;
    }
    struct epoll_event events[POLLER_BATCH];
    int count = epoll_wait(epoll_fd, events, POLLER_BATCH, (int)(timeout_ns / NS_PER_MS));
    for (int i = 0; i < count; i++) {
        struct watched *watched = events[i].data.ptr;
        watched->on_ready(watched);
    }
}
