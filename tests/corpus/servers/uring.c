// A line server on io_uring. It computes for MS for each request, or with `sleep` blocks that long
// for each slow one. `registered` has two threads, each with a registered ring whose index is 0.
#include <liburing.h>

#include "common.h"

enum {
    MAX_FDS = 1024
};
enum operation {
    ACCEPT,
    RECEIVE,
    SEND
};

static char requests[MAX_FDS][64];

static void queue(struct io_uring *ring, enum operation operation, int fd)
{
    struct io_uring_sqe *entry = io_uring_get_sqe(ring);
    if (operation == ACCEPT)
        io_uring_prep_accept(entry, fd, NULL, NULL, 0);
    else if (operation == RECEIVE)
        io_uring_prep_recv(entry, fd, requests[fd], sizeof requests[fd], 0);
    else
        io_uring_prep_send(entry, fd, "ok\n", 3, MSG_NOSIGNAL);
    entry->user_data = (__u64)fd << 2 | operation;
}

static void complete(struct io_uring *ring, enum operation operation, int fd, int result)
{
    if (operation == ACCEPT) {
        if (result >= 0 && result < MAX_FDS)
            queue(ring, RECEIVE, result);
        queue(ring, ACCEPT, fd);
    } else if (result <= 0) {
        close(fd);
    } else if (operation == SEND) {
        queue(ring, RECEIVE, fd);
    } else {
        if (!is("sleep"))
            compute(mode_ms);
        else if (is_slow(requests[fd]))
            sleep_ms(mode_ms);
        queue(ring, SEND, fd);
    }
}

static void *serve(void *listener)
{
    struct io_uring ring;
    if ((errno = -io_uring_queue_init(2 * MAX_FDS, &ring, 0)))
        err(1, "io_uring_queue_init");
    if (is("registered") && io_uring_register_ring_fd(&ring) != 1)
        errx(1, "cannot register the ring");
    queue(&ring, ACCEPT, *(int *)listener);
    for (;;) {
        struct io_uring_cqe *done;
        unsigned head, count = 0;
        io_uring_submit_and_wait(&ring, 1);
        io_uring_for_each_cqe(&ring, head, done)
        {
            complete(&ring, done->user_data & 3, done->user_data >> 2, done->res);
            count++;
        }
        io_uring_cq_advance(&ring, count);
    }
    return NULL;
}

int main(int count, char **words)
{
    static int listeners[2];
    read_arguments(count, words);
    for (int i = 0; i <= is("registered"); i++) {
        listeners[i] = bound_socket(SOCK_STREAM);
        must(listen(listeners[i], MAX_FDS), "listen");
    }
    if (is("registered"))
        start_thread(serve, &listeners[1]);
    serve(&listeners[0]);
}
