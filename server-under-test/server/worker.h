/* One listener and the thread that drives it. */
#pragma once

#include <pthread.h>

#include "server/mechanism.h"
#include "server/stats.h"

/* How long accepting pauses when descriptors or memory run out. */
#define ACCEPT_PAUSE_MS 50

struct worker {
    int index;
    int listener;
    int descriptor_limit; /* every descriptor is below this */
    pthread_t thread;
    atomic_long open_connections;
    struct loop *loop;
    void *backend;
    struct stats stats;
};

enum accept_failure {
    ACCEPT_DRAINED = -1,
    ACCEPT_EXHAUSTED = -2, /* at the connection limit, or out of descriptors or memory */
};

/* Returns a new connection's descriptor, or an accept_failure. */
int worker_accept(struct worker *worker, bool blocking_socket);
void worker_close(struct worker *worker, int fd);

/* Whether accept's error will only repeat until something is freed. */
bool is_exhaustion(int error);
