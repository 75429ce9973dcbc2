/* The load client. It prints one line of JSON when it ends, which it always does by itself. */
#include <signal.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/process.h"
#include "load/idle.h"
#include "load/options.h"
#include "load/poller.h"
#include "load/results.h"
#include "load/schedule.h"
#include "load/workload.h"

#define RESERVED_DESCRIPTORS 8

static volatile sig_atomic_t is_interrupted;

static void on_interrupt(int signal_number)
{
    (void)signal_number;
    is_interrupted = true;
}

static long connection_capacity(void)
{
    int limit = raise_descriptor_limit();
    long capacity = limit - RESERVED_DESCRIPTORS - options.idle;
    if (capacity < 1 || capacity < options.connections)
        fail("%ld connections do not fit in the limit of %d open files. "
             "Use fewer, or raise `ulimit -Hn`.",
             options.idle + options.connections, limit);
    return capacity;
}

/* Persistent connections start as idle ones, so that the server has all of them from the start. */
static void open_connections(void)
{
    long count = options.idle + (options.rate > 0 ? options.connections : 0);
    idle_init(count);
    long most_open = 0;
    uint64_t progress_ns = now_ns();
    while (idle_open_count() < count && !is_interrupted) {
        uint64_t time_ns = now_ns();
        if (idle_open_count() > most_open) {
            most_open = idle_open_count();
            progress_ns = time_ns;
        }
        if (time_ns - progress_ns > options.timeout_ns + NS_PER_S)
            fail("the server took only %ld of %ld connections. "
                 "Raise its limits, or ask for fewer.",
                 most_open, count);
        idle_replenish(time_ns);
        poller_dispatch(NS_PER_MS);
    }
}

/* Runs until the deadline, or until there is no more to do. Returns the time then. */
static uint64_t run_until(uint64_t deadline_ns, bool heeds_interrupt)
{
    for (;;) {
        uint64_t time_ns = now_ns();
        if (time_ns >= deadline_ns || (heeds_interrupt && is_interrupted))
            return time_ns;
        idle_replenish(time_ns);
        uint64_t wake_ns = schedule_advance(time_ns);
        if (schedule_is_finished(time_ns))
            return time_ns;
        if (wake_ns > deadline_ns)
            wake_ns = deadline_ns;
        time_ns = now_ns();
        poller_dispatch(wake_ns > time_ns ? wake_ns - time_ns : 0);
    }
}

static void run(long capacity)
{
    uint64_t measure_from_ns = schedule_begin(capacity) + options.warmup_ns;
    run_until(measure_from_ns, true);

    uint64_t cpu_before_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    uint64_t end_ns = run_until(measure_from_ns + options.duration_ns, true);
    uint64_t elapsed_ns = end_ns > measure_from_ns ? end_ns - measure_from_ns : 0;
    results.duration_ns = elapsed_ns < options.duration_ns ? elapsed_ns : options.duration_ns;
    results.cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_before_ns;
    results.idle_open = idle_open_count();
    results.idle_closed = idle_closed_count();

    /* Each request still under way gets its reply or its timeout. */
    schedule_stop(end_ns);
    run_until(UINT64_MAX, false);
}

/* Keeps the idle connections open, while another client sends the load. */
static void hold(void)
{
    uint64_t end_ns = now_ns() + options.duration_ns;
    while (!is_interrupted && now_ns() < end_ns) {
        idle_replenish(now_ns());
        poller_dispatch(idle_open_count() < options.idle ? NS_PER_MS : NS_PER_S);
    }
}

int main(int argc, char **argv)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGINT, on_interrupt);
    signal(SIGTERM, on_interrupt);
    options_parse(argc, argv);
    if (options.exit_with_stdin)
        exit_with_stdin();
    workload_init();
    if (options.cpu >= 0)
        pin_to_cpu(options.cpu);
    long capacity = connection_capacity();
    poller_init();
    open_connections();
    fprintf(stderr, "loading %s\n", options.authority);
    if (options.idle_only)
        hold();
    else if (!is_interrupted)
        run(capacity);
    results_print_json(stdout);
    return 0;
}
