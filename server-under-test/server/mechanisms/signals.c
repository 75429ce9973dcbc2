#include "server/mechanisms/signals.h"

#include <unistd.h>

#include "common/process.h"
#include "server/calls.h"

void signal_backend_init(struct signal_backend *backend, const struct worker *worker)
{
    if (worker->index == 1 && !options.reuse_port)
        fail_usage("a socket signals only one thread, so %s needs --reuse-port with --workers.",
                   options.mechanism->name);
    /* A signal each, because flushing a signal flushes it for all threads. */
    backend->event_signal = SIGRTMIN + worker->index;
    if (backend->event_signal == SIGRTMAX + 1)
        fail_usage("%s has signals for at most %d --workers.", options.mechanism->name,
                   worker->index);
    backend->owner = (struct f_owner_ex){F_OWNER_TID, gettid()};
    sigemptyset(&backend->signals);
    sigaddset(&backend->signals, backend->event_signal);
    sigaddset(&backend->signals, SIGIO);
    pthread_sigmask(SIG_BLOCK, &backend->signals, NULL);
    poll_set_init(&backend->everything, worker->descriptor_limit);
}

static bool arm(const struct signal_backend *backend, int fd)
{
    return COUNTED(CALL_FCNTL, fcntl(fd, F_SETOWN_EX, &backend->owner)) == 0 &&
           COUNTED(CALL_FCNTL, fcntl(fd, F_SETSIG, backend->event_signal)) == 0 &&
           COUNTED(CALL_FCNTL, fcntl(fd, F_SETFL, O_NONBLOCK | O_ASYNC)) == 0;
}

bool signal_backend_watch(struct worker *worker, int fd, unsigned before, unsigned after)
{
    if (!before && !arm(worker->backend, fd))
        return false;
    return poll_set_watch(worker, fd, before, after);
}

/*
 * Events were lost, so ask every socket. Ignoring a signal empties its queue, and since the signal
 * is blocked, new ones are still queued. Flushing before polling leaves no gap between the two.
 */
static void recover_from_overflow(struct worker *worker)
{
    const struct signal_backend *backend = worker->backend;
    const struct sigaction ignore = {.sa_handler = SIG_IGN};
    counter_add(&thread_stats->signal_overflows, 1);
    COUNTED(CALL_SIGACTION, sigaction(backend->event_signal, &ignore, NULL));
    poll_set_wait(worker, 0);
}

void signal_backend_handle(struct worker *worker, int signal_number, int fd, long band)
{
    if (signal_number == SIGIO)
        recover_from_overflow(worker);
    else if (fd >= 0 && fd < worker->descriptor_limit)
        loop_mark_ready(worker, fd, poll_readiness(band));
}
