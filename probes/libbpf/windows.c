#include "windows.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <inttypes.h>
#include <poll.h>
#include <unistd.h>

#include "loader/iterator.h"
#include "output/interval.h"
#include "output/json.h"
#include "output/losses.h"
#include "sockets/survey.h"
#include "support/clock.h"
#include "support/fail.h"
#include "support/stops.h"
#include "watch.h"

static const uint64_t NEVER_NS = UINT64_MAX;

struct windows {
    struct tracer *tracer;
    struct bpf_link *settler;
    bool is_open;
    uint64_t edge_ns;    /* when the present window or gap began */
    uint64_t closing_ns; /* how long we stayed attached after the last window */
};

static struct bpf_link *attach_gap_program(const struct tracer *tracer, const char *name)
{
    struct bpf_link *link =
        bpf_program__attach(bpf_object__find_program_by_name(tracer->object, name));
    if (!link)
        fail("the kernel refused to attach %s: %m. Record without --budget.", name);
    return link;
}

static void set_open(struct windows *windows, bool is_open)
{
    windows->is_open = is_open;
    bpf_map_update_elem(tracer_map_fd(windows->tracer, "in_gap"), &(__u32){0}, &(__u64){!is_open},
                        BPF_ANY);
}

/* False if none is waiting, or at the end of the input. */
static bool read_command(uint64_t *gap_ns, uint64_t *length_ns)
{
    char line[64] = "";
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    return poll(&input, 1, 0) > 0 && read(STDIN_FILENO, line, sizeof line - 1) > 0 &&
           sscanf(line, "%" SCNu64 " %" SCNu64, gap_ns, length_ns) == 2;
}

/* The snapshot is the next window's baseline. Of the gap, only charge and losses are known. */
static void end_gap(struct windows *windows, uint64_t attached_at_ns)
{
    const struct snapshot *snapshot = snapshot_take(windows->tracer);
    uint64_t cpu_ns = 0;
    for (unsigned index = 0; index < snapshot->thread_count; index++)
        if (snapshot->threads[index].state != SLOT_FREE)
            cpu_ns += snapshot->threads[index].charged_ns;
    json_begin_record("gap");
    json_uint("start_ns", windows->edge_ns);
    json_uint("end_ns", snapshot->taken_ns);
    json_uint("cpu_ns", cpu_ns);
    json_uint("attached_ns", windows->closing_ns + snapshot->taken_ns - attached_at_ns);
    print_losses(windows->tracer);
    json_end_record();
    windows->edge_ns = snapshot->taken_ns;
}

/*
 * The snapshot counted part of each unfinished call, and its return will not be seen. Without
 * this the totals would fall back, and the next window would lose that much.
 */
static void keep_unfinished_work(const struct tracer *tracer)
{
    FILE *samples = tracer_sample_threads(tracer);
    for (struct thread_sample sample; fread(&sample, sizeof sample, 1, samples) == 1;) {
        if (!sample.cell)
            continue;
        tracer->cells[sample.cell].wall_ns += sample.call_wall_ns;
        tracer->cells[sample.cell].cpu_ns += sample.call_cpu_ns;
    }
    fclose(samples);
}

static void open_window(struct windows *windows)
{
    /* Settled twice: attaching can take long, and then a switch may race us for the charge. */
    iterator_run(windows->settler);
    tracer_attach(windows->tracer);
    uint64_t attached_at_ns = monotonic_ns();
    set_open(windows, true);
    iterator_run(windows->settler);
    end_gap(windows, attached_at_ns);
}

static void close_window(struct windows *windows, bool is_last)
{
    const struct snapshot *snapshot = snapshot_take(windows->tracer);
    tracer_detach(windows->tracer);
    windows->closing_ns = monotonic_ns() - snapshot->taken_ns;
    set_open(windows, false);
    keep_unfinished_work(windows->tracer);
    survey_take(windows->tracer, false);
    print_interval(snapshot, windows->edge_ns, is_last);
    windows->edge_ns = snapshot->taken_ns;
}

const char *record_windows(const struct options *options, struct tracer *tracer, uint64_t start_ns,
                           uint64_t end_ns)
{
    struct windows windows = {.tracer = tracer, .is_open = true, .edge_ns = start_ns};
    windows.settler = attach_gap_program(tracer, "settle_threads");
    attach_gap_program(tracer, "on_exit_in_gap");
    uint64_t gap_ns = 0, length_ns = options->first_window_ns, due_ns = start_ns + length_ns;
    const char *reason = NULL;
    while (!reason) {
        reason = watch_until(due_ns < end_ns ? due_ns : end_ns, options, tracer);
        /* Input ends a wait too. If there was another cause, the next wait ends at once. */
        bool commanded = reason && read_command(&gap_ns, &length_ns);
        if (commanded)
            reason = NULL;
        else if (!reason && monotonic_ns() >= end_ns)
            reason = "duration";

        if (reason)
            stops_ignore();
        if (windows.is_open) {
            close_window(&windows, reason);
            due_ns = NEVER_NS;
        } else if (!reason && !commanded) {
            open_window(&windows);
            due_ns = windows.edge_ns + length_ns;
        }
        if (commanded)
            due_ns = length_ns ? monotonic_ns() + gap_ns : NEVER_NS;
    }
    end_gap(&windows, monotonic_ns());
    return reason;
}
