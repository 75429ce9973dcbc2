#include "server/mechanisms/knot.h"

#include <poll.h>

#include "server/calls.h"

#define STACK_BYTES (256 * 1024)

int knot_accept_batch(struct worker *worker, bool blocking_sockets, int fds[KNOT_MAX_BATCH])
{
    struct pollfd listener = {.fd = worker->listener, .events = POLLIN};
    count_wait(COUNTED(CALL_POLL, poll(&listener, 1, -1)));

    uint64_t calls_before = thread_stats->calls[CALL_ACCEPT];
    int accepted = 0, result = 0;
    while (accepted < options.accept_limit && accepted < KNOT_MAX_BATCH &&
           (result = worker_accept(worker, blocking_sockets)) >= 0)
        fds[accepted++] = result;
    if (thread_stats->calls[CALL_ACCEPT] != calls_before)
        count_accept_phase(accepted);
    if (result == ACCEPT_EXHAUSTED && accepted == 0)
        count_wait(COUNTED(CALL_POLL, poll(NULL, 0, ACCEPT_PAUSE_MS)));
    return accepted;
}

int knot_start_thread(void *(*function)(void *), void *argument)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_t thread;
    int error = pthread_create(&thread, &attributes, function, argument);
    pthread_attr_destroy(&attributes);
    return error;
}
