/*
 * Accepts and transfers are queued in the kernel, and nothing asks what is ready. One call a round
 * submits work and collects results. The accept limit is the number of accepts kept in the queue.
 */
#include <fcntl.h>

#include "common/process.h"
#include "server/http.h"
#include "server/mechanisms/ring.h"
#include "server/options.h"
#include "server/worker.h"

#define MAX_QUEUED_ACCEPTS 256

enum operation {
    ACCEPT,
    PAUSE,
    TRANSFER, /* whichever step the connection is at */
    CLOSE,
};

struct backend {
    struct io_uring ring;
    struct http *connections; /* by descriptor */
    long queued_accepts;
    long phase_attempts, phase_accepted;
    bool accepting_is_paused;
};

static void create(struct worker *worker)
{
    if (options.sendfile)
        fail_usage("io_uring has no sendfile. Leave out --sendfile, or choose another mechanism.");
    struct backend *backend = worker->backend = allocate(1, sizeof *backend);
    backend->connections = allocate(worker->descriptor_limit, sizeof *backend->connections);
    ring_init(&backend->ring);
    /* Some kernels fail a queued accept with EAGAIN on a non-blocking listener. */
    fcntl(worker->listener, F_SETFL, 0);
}

static struct io_uring_sqe *next_entry(struct backend *backend)
{
    struct io_uring_sqe *entry;
    while (!(entry = io_uring_get_sqe(&backend->ring)))
        ring_enter(&backend->ring, 0);
    return entry;
}

static void label(struct io_uring_sqe *entry, enum operation operation, int fd)
{
    entry->user_data = (uint64_t)operation << 32 | (uint32_t)fd;
}

static void queue_accepts(struct worker *worker)
{
    struct backend *backend = worker->backend;
    while (!backend->accepting_is_paused && backend->queued_accepts < options.accept_limit &&
           backend->queued_accepts < MAX_QUEUED_ACCEPTS &&
           backend->queued_accepts + worker->open_connections < options.max_connections) {
        struct io_uring_sqe *entry = next_entry(backend);
        io_uring_prep_accept(entry, worker->listener, NULL, NULL, 0);
        label(entry, ACCEPT, 0);
        backend->queued_accepts++;
    }
}

static void pause_accepting(struct backend *backend)
{
    static struct __kernel_timespec pause = {.tv_nsec = ACCEPT_PAUSE_MS * 1000000L};
    if (backend->accepting_is_paused)
        return;
    backend->accepting_is_paused = true;
    struct io_uring_sqe *entry = next_entry(backend);
    io_uring_prep_timeout(entry, &pause, 0, 0);
    label(entry, PAUSE, 0);
}

static void queue_close(struct backend *backend, int fd)
{
    struct io_uring_sqe *entry = next_entry(backend);
    io_uring_prep_close(entry, fd);
    label(entry, CLOSE, fd);
}

static void queue_next_step(struct backend *backend, int fd)
{
    struct http *http = &backend->connections[fd];
    size_t room = 0;
    char *input = http->step == HTTP_RECEIVE ? http_input(http, &room) : NULL;
    if (http->step == HTTP_CLOSE || (http->step == HTTP_RECEIVE && !input)) {
        http_destroy(http);
        queue_close(backend, fd);
        return;
    }
    struct io_uring_sqe *entry = next_entry(backend);
    if (http->step == HTTP_RECEIVE) {
        io_uring_prep_recv(entry, fd, input, room, 0);
    } else if (http->step == HTTP_SEND) {
        struct http_output output = http_output(http);
        io_uring_prep_send(entry, fd, output.data, output.size, MSG_NOSIGNAL);
    } else {
        io_uring_prep_shutdown(entry, fd, SHUT_WR);
    }
    label(entry, TRANSFER, fd);
}

static void finish_accept(struct worker *worker, int result)
{
    struct backend *backend = worker->backend;
    backend->queued_accepts--;
    backend->phase_attempts++;
    if (result < 0) {
        if (is_exhaustion(-result))
            pause_accepting(backend);
        return;
    }
    backend->phase_accepted++;
    worker->open_connections++;
    if (result >= worker->descriptor_limit) {
        queue_close(backend, result);
        return;
    }
    backend->connections[result] = (struct http){0};
    queue_next_step(backend, result);
}

static void finish_transfer(struct backend *backend, int fd, int result)
{
    struct http *http = &backend->connections[fd];
    if (result < 0)
        http->step = HTTP_CLOSE;
    else if (http->step == HTTP_RECEIVE)
        http_received(http, (size_t)result);
    else if (http->step == HTTP_SEND)
        http_sent(http, (size_t)result);
    else
        http_was_shut_down(http);
    queue_next_step(backend, fd);
}

static void finish(struct worker *worker, uint64_t user_data, int result)
{
    struct backend *backend = worker->backend;
    switch ((enum operation)(user_data >> 32)) {
    case ACCEPT:
        finish_accept(worker, result);
        break;
    case PAUSE:
        backend->accepting_is_paused = false;
        break;
    case TRANSFER:
        finish_transfer(backend, (int)(uint32_t)user_data, result);
        break;
    case CLOSE:
        worker->open_connections--;
        counter_add(&thread_stats->closed, 1);
        break;
    }
}

static void run(struct worker *worker)
{
    struct backend *backend = worker->backend;
    for (;;) {
        queue_accepts(worker);
        ring_enter(&backend->ring, 1);
        unsigned count = io_uring_cq_ready(&backend->ring);
        count_wait(count);
        backend->phase_attempts = backend->phase_accepted = 0;
        for (unsigned i = 0; i < count; i++) {
            /* A completion is known to be there, so this makes no call. */
            struct io_uring_cqe *completion;
            if (io_uring_peek_cqe(&backend->ring, &completion) != 0)
                break;
            uint64_t user_data = completion->user_data;
            int result = completion->res;
            io_uring_cqe_seen(&backend->ring, completion);
            finish(worker, user_data, result);
        }
        if (backend->phase_attempts > 0)
            count_accept_phase(backend->phase_accepted);
    }
}

const struct mechanism io_uring_mechanism = {
    .name = "io-uring",
    .available = ring_available,
    .create = create,
    .run = run,
};
