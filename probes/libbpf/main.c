/* loopprof-probe: attaches to running processes and prints a profile, one line an interval. */
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "loops/stalls.h"
#include "output/header.h"
#include "output/interval.h"
#include "output/json.h"
#include "output/output.h"
#include "sockets/listeners.h"
#include "support/clock.h"
#include "support/fail.h"
#include "targets/following.h"
#include "windows.h"

/* How soon we notice that the last target has gone. */
static const uint64_t EXIT_CHECK_NS = 50 * NS_PER_MS;

static sigset_t stop_signals;

static int open_stop_signals(void)
{
    sigemptyset(&stop_signals);
    sigaddset(&stop_signals, SIGINT);
    sigaddset(&stop_signals, SIGTERM);
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN) /* unless under nohup */
        sigaddset(&stop_signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &stop_signals, NULL);
    /* A failed write says more than these do. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* A suspended probe would stay attached, and go on costing the whole host, past its -d. */
    signal(SIGTSTP, SIG_IGN);
    signal(SIGTTOU, SIG_IGN);
    return signalfd(-1, &stop_signals, SFD_CLOEXEC);
}

/* Nothing reads the signalfd, so a stop signal stays pending. */
static bool was_told_to_stop(void)
{
    sigset_t pending;
    sigpending(&pending);
    sigandset(&pending, &pending, &stop_signals);
    return !sigisemptyset(&pending);
}

const char *wait_until(uint64_t deadline_ns, const struct options *options,
                       const struct tracer *tracer, int signal_fd)
{
    /* Closed pipes tell us that loopprof has gone. Unlike signals, that works through sudo. */
    struct pollfd stops[] = {
        {.fd = signal_fd, .events = POLLIN},
        {.fd = STDOUT_FILENO},
        {.fd = options->supervised ? STDIN_FILENO : -1, .events = POLLIN},
    };
    do {
        bool all_exited = !options->cgroup && tracer->globals->live_threads <= 0;
        uint64_t now_ns = monotonic_ns();
        uint64_t left_ns = deadline_ns > now_ns ? deadline_ns - now_ns : 0;
        struct timespec pause = {.tv_nsec = left_ns < EXIT_CHECK_NS ? left_ns : EXIT_CHECK_NS};
        stalls_collect(tracer);
        listeners_sample();
        /* Pause once more after the last exit, while the kernel tears the process down. */
        if (ppoll(stops, sizeof stops / sizeof *stops, &pause, NULL) > 0)
            return "stopped";
        if (all_exited)
            return "target-exited";
    } while (monotonic_ns() < deadline_ns);
    return NULL;
}

static const char *record_intervals(const struct options *options, const struct tracer *tracer,
                                    int signal_fd, uint64_t start_ns, uint64_t end_ns)
{
    const char *reason = NULL;
    for (uint64_t woke_ns = start_ns, printed_ns = start_ns; !reason;) {
        /* Keep to the grid, even after a late wake-up. */
        uint64_t due_ns =
            woke_ns + options->interval_ns - (woke_ns - start_ns) % options->interval_ns;
        reason = wait_until(due_ns < end_ns ? due_ns : end_ns, options, tracer, signal_fd);
        woke_ns = monotonic_ns();
        if (!reason && woke_ns >= end_ns)
            reason = "duration";
        /* The kernel keeps running totals, so a longer interval loses no count. */
        if (!reason && output_is_backed_up())
            continue;
        const struct snapshot *snapshot = snapshot_take(tracer);
        print_interval(snapshot, printed_ns);
        printed_ns = snapshot->taken_ns;
    }
    return reason;
}

static void record(const struct options *options, const struct targets *targets,
                   struct tracer *tracer, int signal_fd)
{
    output_start();
    /* The first snapshot finds the calls that threads are in; the second is the baseline. */
    listeners_start(snapshot_take(tracer));
    uint64_t start_ns = snapshot_take(tracer)->taken_ns;
    print_header(options, targets, start_ns);
    if (!options->supervised)
        fprintf(stderr, "attached to %lld threads\n", tracer->globals->live_threads);

    uint64_t end_ns = options->duration_ns ? start_ns + options->duration_ns : UINT64_MAX;
    const char *reason;
    if (options->first_window_ns)
        reason = record_windows(options, tracer, signal_fd, start_ns, end_ns);
    else
        reason = record_intervals(options, tracer, signal_fd, start_ns, end_ns);
    json_begin_record("footer");
    json_string("reason", reason);
    json_end_record();
    if (options->cgroup)
        following_stop();
    /* Detaches everything, and lets go of the target's namespaces, however slow the reader is. */
    closefrom(STDERR_FILENO + 1);
    output_finish(was_told_to_stop);
}

int main(int argc, char **argv)
{
    static struct options options;
    static struct targets targets;
    static struct tracer tracer;
    /* Our tables are large and sparse, and huge pages would make them all resident. */
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    options_parse(&options, argc, argv);
    int signal_fd = open_stop_signals();
    clock_find_offset();

    targets_open(&targets, &options);
    tracer_create(&tracer, &options, &targets);
    targets_confirm(&targets);
    tracer_attach(&tracer);
    if (options.check)
        puts("the probe works on this host");
    else
        record(&options, &targets, &tracer, signal_fd);
    return EXIT_SUCCESS;
}
