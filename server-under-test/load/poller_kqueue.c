#include <errno.h>
#include <string.h>
#include <sys/types.h>

#include <sys/event.h>

#include "common/clock.h"
#include "common/process.h"
#include "load/poller.h"

static int kqueue_fd;

void poller_init(void)
{
    kqueue_fd = kqueue();
    if (kqueue_fd < 0)
        fail("cannot create a kqueue: %s.", strerror(errno));
}

bool poller_watch(struct watched *watched, bool for_writing)
{
    struct kevent changes[2];
    EV_SET(&changes[0], watched->fd, EVFILT_READ, EV_ADD | (for_writing ? EV_DISABLE : EV_ENABLE),
           0, 0, watched);
    EV_SET(&changes[1], watched->fd, EVFILT_WRITE, EV_ADD | (for_writing ? EV_ENABLE : EV_DISABLE),
           0, 0, watched);
    watched->direction = for_writing ? WATCHING_WRITES : WATCHING_READS;
    return kevent(kqueue_fd, changes, 2, NULL, 0, NULL) == 0;
}

void poller_dispatch(uint64_t timeout_ns)
{
    struct timespec timeout = timespec_from_ns(timeout_ns);
    struct kevent events[POLLER_BATCH];
    int count = kevent(kqueue_fd, NULL, 0, events, POLLER_BATCH, &timeout);
    for (int i = 0; i < count; i++) {
        struct watched *watched = events[i].udata;
        watched->on_ready(watched);
    }
}
