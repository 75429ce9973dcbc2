#include "server/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "server/calls.h"

bool is_exhaustion(int error)
{
    return error == EMFILE || error == ENFILE || error == ENOBUFS || error == ENOMEM;
}

static int accept_socket(int listener, bool blocking)
{
#ifdef __APPLE__
    /* The new socket inherits the listener's O_NONBLOCK. */
    int fd = COUNTED(CALL_ACCEPT, accept(listener, NULL, NULL));
    if (fd >= 0 && blocking)
        COUNTED(CALL_FCNTL, fcntl(fd, F_SETFL, 0));
    return fd;
#else
    return COUNTED(CALL_ACCEPT, accept4(listener, NULL, NULL, blocking ? 0 : SOCK_NONBLOCK));
#endif
}

int worker_accept(struct worker *worker, bool blocking_socket)
{
    if (worker->open_connections >= options.max_connections)
        return ACCEPT_EXHAUSTED;
    int fd;
    do
        fd = accept_socket(worker->listener, blocking_socket);
    while (fd < 0 && errno == ECONNABORTED);
    if (fd < 0)
        return is_exhaustion(errno) ? ACCEPT_EXHAUSTED : ACCEPT_DRAINED;
    /* Someone raised our limit from outside, past the size of the tables. */
    if (fd >= worker->descriptor_limit) {
        COUNTED(CALL_CLOSE, close(fd));
        return ACCEPT_EXHAUSTED;
    }
    worker->open_connections++;
    return fd;
}

void worker_close(struct worker *worker, int fd)
{
    COUNTED(CALL_CLOSE, close(fd));
    worker->open_connections--;
    counter_add(&thread_stats->closed, 1);
}
