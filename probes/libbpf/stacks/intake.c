#include "stacks/intake.h"

#include <string.h>
#include <sys/socket.h>

#include "stacks/samples.h"
#include "stacks/thinning.h"
#include "support/pace.h"
#include "unwinder/messages.h"

/* Enough to read a large program's symbols on a busy host. A stop, or -d, cuts it short. */
static const uint64_t PATIENCE_NS = 2 * NS_PER_S;

static int line_fd = -1;
static volatile struct globals *globals;
static uint64_t caught_up_ns, stall_ns;

void intake_start(struct tracer *tracer)
{
    globals = tracer->globals;
    stall_ns = tracer->options->stall_ns;
    line_fd = tracer->unwinder ? tracer->unwinder->loader : -1;
    if (tracer->ticks_error)
        add_note(0, "no-perf-events", strerror(tracer->ticks_error));
}

static void take_message(const struct message *head, const char *rest, size_t size)
{
    if (head->kind == MESSAGE_STACK && head->occasion.kind < SAMPLE_GREETING) {
        keep_sample(&head->occasion, number_stacks(rest, size));
        uint64_t since_ns = head->occasion.busy_since_ns;
        spend(COST_STALL_SAMPLES, since_ns && head->occasion.taken_ns >= since_ns + stall_ns / 2);
    } else if (head->kind == MESSAGE_NOTE && strnlen(rest, size) + 1 < size && !rest[size - 1]) {
        add_note(head->occasion.pid, rest, rest + strlen(rest) + 1);
    } else if (head->kind == MESSAGE_CAUGHT_UP) {
        caught_up_ns = head->occasion.taken_ns;
        spend(COST_CPU_NS, head->cpu_ns);
        spend(COST_ROUTINE_NS, head->routine_ns);
    }
}

static void take_packet(void)
{
    static char packet[MAX_PACKET_BYTES];
    uint64_t began_ns = thread_cpu_ns();
    ssize_t size = recv(line_fd, packet, sizeof packet, MSG_DONTWAIT);
    if (size <= 0) {
        add_note(0, "unwinder-failed", "");
        line_fd = -1;
    }
    struct message head;
    for (ssize_t at = 0; size - at >= (ssize_t)sizeof head; at += head.size) {
        memcpy(&head, packet + at, sizeof head);
        if (head.size < sizeof head || head.size > size - at)
            break;
        take_message(&head, packet + at + sizeof head, head.size - sizeof head);
    }
    if (is_stack_table_full())
        print_stack_table();
    spend(COST_ROUTINE_NS, thread_cpu_ns() - began_ns);
    set_thinning(globals);
}

/* The line always has input while samples pour in, and that must not hide a stop. */
static enum wake wait_and_take(uint64_t until_ns)
{
    enum wake wake = stops_wait(line_fd, until_ns);
    if (wake != WAKE_INPUT)
        return wake;
    take_packet();
    return stops_wait(-1, 0) == WAKE_STOP ? WAKE_STOP : WAKE_INPUT;
}

enum wake intake_until(uint64_t until_ns)
{
    enum wake wake;
    while ((wake = wait_and_take(until_ns)) == WAKE_INPUT && monotonic_ns() < until_ns)
        continue;
    return wake;
}

bool intake_catch_up(bool is_last)
{
    static uint64_t asked_ns;
    /* One that has not answered the last time is stuck, or has much to do. */
    uint64_t patience_ns = caught_up_ns < asked_ns && !is_last ? PATIENCE_NS / 16 : PATIENCE_NS;
    asked_ns = monotonic_ns();
    send(line_fd, "", 1, MSG_DONTWAIT);
    while (line_fd >= 0 && caught_up_ns < asked_ns && monotonic_ns() < asked_ns + patience_ns &&
           wait_and_take(asked_ns + patience_ns) == WAKE_INPUT)
        continue;
    return line_fd < 0 || caught_up_ns >= asked_ns;
}
