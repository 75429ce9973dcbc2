/* libevent, with whichever back end it picks. The calls that it makes are not ours to count. */
#include <event2/event.h>

#include "common/process.h"
#include "server/loop.h"

struct backend {
    struct event_base *base;
    struct event *timer;
    struct event **events; /* by descriptor, kept for the descriptor's next user */
    long event_count;
};

static void on_timer(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what, (void)argument;
}

static void on_event(evutil_socket_t fd, short what, void *argument)
{
    struct worker *worker = argument;
    struct backend *backend = worker->backend;
    backend->event_count++;
    loop_mark_ready(worker, fd, what & EV_READ ? READABLE : WRITABLE);
}

static void create(struct worker *worker)
{
    struct backend *backend = worker->backend = allocate(1, sizeof *backend);
    backend->events = allocate(worker->descriptor_limit, sizeof *backend->events);
    backend->base = event_base_new();
    backend->timer = backend->base ? evtimer_new(backend->base, on_timer, NULL) : NULL;
    if (!backend->timer)
        fail("libevent could not start. Check `ulimit -n` and any EVENT_NO* variables.");
}

static bool watch(struct worker *worker, int fd, unsigned before, unsigned after)
{
    struct backend *backend = worker->backend;
    struct event **event = &backend->events[fd];
    if (before)
        event_del(*event);
    if (!after)
        return true;
    short what = EV_PERSIST | (after == READABLE ? EV_READ : EV_WRITE);
    if (*event)
        event_assign(*event, backend->base, fd, what, on_event, worker);
    else
        *event = event_new(backend->base, fd, what, on_event, worker);
    return *event && event_add(*event, NULL) == 0;
}

static void wait_for_events(struct worker *worker, int timeout_ms)
{
    struct backend *backend = worker->backend;
    if (timeout_ms >= 0) {
        struct timeval timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000};
        evtimer_add(backend->timer, &timeout);
    }
    backend->event_count = 0;
    event_base_loop(backend->base, EVLOOP_ONCE);
    count_wait(backend->event_count);
}

const struct mechanism libevent_mechanism = {
    .name = "libevent",
    .create = create,
    .run = loop_run,
    .trigger = TRIGGER_LEVEL,
    .watch = watch,
    .wait = wait_for_events,
};
