/*
 * Knot-C: a fixed pool of threads. Each in turn accepts up to the limit, and serves those
 * connections to their end. It polls among them, lest an idle one hold up the rest.
 */
#include <string.h>

#include "common/process.h"
#include "server/calls.h"
#include "server/connection.h"
#include "server/mechanisms/knot.h"
#include "server/mechanisms/poll_set.h"

static void serve_batch(struct worker *worker, const int *fds, int count)
{
    struct connection connections[KNOT_MAX_BATCH];
    struct pollfd entries[KNOT_MAX_BATCH];
    for (int i = 0; i < count; i++) {
        connections[i] = (struct connection){.fd = fds[i]};
        entries[i] = (struct pollfd){.fd = fds[i], .events = POLLIN};
    }
    while (count > 0) {
        count_wait(COUNTED(CALL_POLL, poll(entries, (nfds_t)count, -1)));
        for (int i = count - 1; i >= 0; i--) {
            if (!entries[i].revents)
                continue;
            /* As with blocking calls, a reply is sent without asking first. */
            connections[i].ready = poll_readiness(entries[i].revents) | WRITABLE;
            unsigned needed = connection_advance(&connections[i]);
            entries[i].events = poll_events_for(needed);
            if (!needed) {
                connection_close(&connections[i], worker);
                connections[i] = connections[--count];
                entries[i] = entries[count];
            }
        }
    }
}

static void run(struct worker *worker)
{
    pthread_mutex_t *turn_to_accept = worker->backend;
    for (;;) {
        int fds[KNOT_MAX_BATCH];
        pthread_mutex_lock(turn_to_accept);
        int count = knot_accept_batch(worker, false, fds);
        pthread_mutex_unlock(turn_to_accept);
        serve_batch(worker, fds, count);
    }
}

static void *run_pool_thread(void *argument)
{
    struct worker *worker = argument;
    thread_stats = &worker->stats;
    run(worker);
    return NULL;
}

static void create(struct worker *worker)
{
    worker->backend = allocate(1, sizeof(pthread_mutex_t));
    pthread_mutex_init(worker->backend, NULL);
    /* The worker's own thread is the first of the pool. */
    for (long started = 1; started < options.threads; started++) {
        int error = knot_start_thread(run_pool_thread, worker);
        if (error)
            fail("could start only %ld threads: %s. Use fewer --threads.", started,
                 strerror(error));
    }
}

const struct mechanism knot_c_mechanism = {
    .name = "knot-c",
    .create = create,
    .run = run,
};
