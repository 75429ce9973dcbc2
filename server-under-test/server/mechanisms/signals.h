/* What rtsig and signalfd share: sockets that queue a real-time signal, and overflow recovery. */
#pragma once

#include <fcntl.h>
#include <signal.h>

#include "server/mechanisms/poll_set.h"

struct signal_backend {
    struct poll_set everything; /* polled only after an overflow */
    struct f_owner_ex owner;
    int event_signal;
    sigset_t signals; /* the event signal, and SIGIO */
};

void signal_backend_init(struct signal_backend *backend, const struct worker *worker);
/* These two need `worker->backend` to be, or to start with, a struct signal_backend. */
bool signal_backend_watch(struct worker *worker, int fd, unsigned before, unsigned after);
void signal_backend_handle(struct worker *worker, int signal_number, int fd, long band);
