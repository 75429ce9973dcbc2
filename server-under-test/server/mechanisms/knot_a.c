/* Knot-A: one acceptor, and a thread with blocking calls for each connection. */
#include <stdlib.h>

#include "server/connection.h"
#include "server/mechanisms/knot.h"

struct assignment {
    struct worker *worker;
    int fd;
};

static void *serve_connection(void *argument)
{
    struct assignment assignment = *(struct assignment *)argument;
    free(argument);
    thread_stats = &assignment.worker->stats;
    struct connection connection = {.fd = assignment.fd};
    do
        connection.ready = READABLE | WRITABLE;
    while (connection_advance(&connection));
    connection_close(&connection, assignment.worker);
    http_free_spare_buffers();
    return NULL;
}

static void assign_thread(struct worker *worker, int fd)
{
    struct assignment *assignment = malloc(sizeof *assignment);
    if (assignment)
        *assignment = (struct assignment){worker, fd};
    if (!assignment || knot_start_thread(serve_connection, assignment) != 0) {
        free(assignment);
        worker_close(worker, fd);
    }
}

static void run(struct worker *worker)
{
    for (;;) {
        int fds[KNOT_MAX_BATCH];
        int count = knot_accept_batch(worker, true, fds);
        for (int i = 0; i < count; i++)
            assign_thread(worker, fds[i]);
    }
}

const struct mechanism knot_a_mechanism = {
    .name = "knot-a",
    .run = run,
};
