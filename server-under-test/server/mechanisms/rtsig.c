/* Real-time signals, one event a call. */
#include "common/process.h"
#include "server/calls.h"
#include "server/mechanisms/signals.h"

static void create(struct worker *worker)
{
    worker->backend = allocate(1, sizeof(struct signal_backend));
    signal_backend_init(worker->backend, worker);
}

static void wait_for_events(struct worker *worker, int timeout_ms)
{
    const struct signal_backend *backend = worker->backend;
    struct timespec timeout;
    const struct timespec *limit = loop_timeout(timeout_ms, &timeout);
    siginfo_t event;
    int signal_number = COUNTED(CALL_SIGTIMEDWAIT, sigtimedwait(&backend->signals, &event, limit));
    count_wait(signal_number > 0);
    if (signal_number > 0)
        signal_backend_handle(worker, signal_number, event.si_fd, event.si_band);
}

const struct mechanism rtsig_mechanism = {
    .name = "rtsig",
    .create = create,
    .run = loop_run,
    .trigger = TRIGGER_SIGNAL,
    .watch = signal_backend_watch,
    .wait = wait_for_events,
};
