/* The reference server. Workers serve; the main thread only sleeps, and reports on a signal. */
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "common/process.h"
#include "server/calls.h"
#include "server/content.h"
#include "server/listener.h"

static atomic_long workers_ready;

static void *run_worker(void *argument)
{
    struct worker *worker = argument;
    thread_stats = &worker->stats;
    if (options.first_cpu >= 0)
        pin_to_cpu(options.first_cpu + worker->index);
    if (options.self_timing)
        watch_thread_switches();
    if (options.mechanism->create)
        options.mechanism->create(worker);
    workers_ready++;
    options.mechanism->run(worker);
    return NULL;
}

static struct worker *start_workers(int descriptor_limit)
{
    struct worker *workers = allocate(options.workers, sizeof *workers);
    listeners_open(workers);
    for (int i = 0; i < options.workers; i++) {
        workers[i].index = i;
        workers[i].descriptor_limit = descriptor_limit;
        int error = pthread_create(&workers[i].thread, NULL, run_worker, &workers[i]);
        if (error)
            fail("cannot start a worker: %s. Use fewer --workers.", strerror(error));
    }
    while (workers_ready < options.workers)
        usleep(1000);
    return workers;
}

static sigset_t block_control_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    return signals;
}

int main(int argc, char **argv)
{
    options_parse(argc, argv);
    if (options.list) {
        mechanism_print_available();
        return 0;
    }
    if (options.exit_with_stdin)
        exit_with_stdin();
    /* One write for each report. */
    static char report_buffer[1 << 16];
    setvbuf(stdout, report_buffer, _IOFBF, sizeof report_buffer);
    signal(SIGPIPE, SIG_IGN);
#ifdef __GLIBC__
    /* With more arenas, malloc reads and closes files: calls that would be taken for ours. */
    mallopt(M_ARENA_MAX, 1);
#endif
    int descriptor_limit = raise_descriptor_limit();
    content_load(options.root);
    if (options.self_timing)
        measure_clock_cost();

    sigset_t signals = block_control_signals();
    struct worker *workers = start_workers(descriptor_limit);
    listener_announce(workers[0].listener);
    int received;
    do {
        sigwait(&signals, &received);
        stats_print_json(workers, stdout);
    } while (received == SIGUSR1);

    /* io_uring lets go of its files some time after exit. Free the port now. */
    for (int i = 0; i < options.workers; i++)
        shutdown(workers[i].listener, SHUT_RDWR);
    _exit(0);
}
