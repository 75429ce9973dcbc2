#include "support/stops.h"

#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "support/clock.h"

static sigset_t stop_signals;
static uint64_t last_ns = UINT64_MAX;
/* Closed pipes tell us that loopprof has gone. Unlike signals, that works through sudo. */
static struct {
    int signals, output, input;
} fds;

void stops_open(bool is_supervised)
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
    fds.signals = signalfd(-1, &stop_signals, SFD_CLOEXEC);
    fds.output = STDOUT_FILENO;
    fds.input = is_supervised ? STDIN_FILENO : -1;
}

void stops_set_end(uint64_t end_ns)
{
    last_ns = end_ns;
}

void stops_ignore(void)
{
    fds.signals = fds.output = fds.input = -1;
    last_ns = UINT64_MAX;
}

enum wake stops_wait(int fd, uint64_t until_ns)
{
    struct pollfd watched[] = {
        {.fd = fd, .events = POLLIN},
        {.fd = fds.signals, .events = POLLIN},
        {.fd = fds.output},
        {.fd = fds.input, .events = POLLIN},
    };
    uint64_t now_ns = monotonic_ns(), left_ns = MAX(MIN(until_ns, last_ns), now_ns) - now_ns;
    struct timespec pause = {left_ns / NS_PER_S, left_ns % NS_PER_S};
    if (ppoll(watched, sizeof watched / sizeof *watched, &pause, NULL) <= 0)
        return WAKE_TIME;
    return watched[0].revents ? WAKE_INPUT : WAKE_STOP;
}

/* Nothing reads the signalfd, so a stop signal stays pending. */
bool was_told_to_stop(void)
{
    sigset_t pending;
    sigpending(&pending);
    sigandset(&pending, &pending, &stop_signals);
    return !sigisemptyset(&pending);
}
