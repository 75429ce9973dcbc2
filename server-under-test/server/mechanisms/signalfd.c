/* The same signals as rtsig, read in batches. The loop's work queue coalesces them by descriptor.
 */
#include <errno.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "common/process.h"
#include "server/calls.h"
#include "server/mechanisms/signals.h"

struct backend {
    struct signal_backend signals;
    int blocking_fd, nonblocking_fd; /* read takes no timeout */
    struct signalfd_siginfo batch[MAX_EVENTS];
};

static void create(struct worker *worker)
{
    struct backend *backend = worker->backend = allocate(1, sizeof *backend);
    signal_backend_init(&backend->signals, worker);
    backend->blocking_fd = signalfd(-1, &backend->signals.signals, 0);
    backend->nonblocking_fd = signalfd(-1, &backend->signals.signals, SFD_NONBLOCK);
    if (backend->blocking_fd < 0 || backend->nonblocking_fd < 0)
        fail("cannot create a signalfd: %s.", strerror(errno));
}

static void wait_for_events(struct worker *worker, int timeout_ms)
{
    struct backend *backend = worker->backend;
    int fd = timeout_ms < 0 ? backend->blocking_fd : backend->nonblocking_fd;
    if (timeout_ms > 0) {
        struct pollfd queue = {.fd = fd, .events = POLLIN};
        count_wait(COUNTED(CALL_POLL, poll(&queue, 1, timeout_ms)));
    }
    ssize_t size = COUNTED(CALL_READ, read(fd, backend->batch, sizeof backend->batch));
    long count = size / (ssize_t)sizeof *backend->batch;
    count_wait(count);
    for (long i = 0; i < count; i++) {
        const struct signalfd_siginfo *event = &backend->batch[i];
        signal_backend_handle(worker, (int)event->ssi_signo, event->ssi_fd, event->ssi_band);
    }
}

const struct mechanism signalfd_mechanism = {
    .name = "signalfd",
    .create = create,
    .run = loop_run,
    .trigger = TRIGGER_SIGNAL,
    .watch = signal_backend_watch,
    .wait = wait_for_events,
};
