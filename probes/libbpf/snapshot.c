#include "snapshot.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "clock.h"
#include "fail.h"
#include "totals.h"

/* These are large, but a page costs memory only once a thread or a call has used it. */
static struct snapshot snapshot;
static struct {
    struct thread_slot threads[MAX_THREADS];
    struct cell cells[MAX_CELLS];
    struct histogram histograms[MAX_HISTOGRAMS];
    __u64 lost[LOSS_COUNT];
    __u64 skipped_runs;
    int errors_fd; /* a hash map like the kernel's, which spares us writing one */
} reported;

static unsigned count_in_use(__u64 used, unsigned first, unsigned limit)
{
    return first + used < limit ? first + used : limit;
}

/* The three readers below leave totals in the snapshot, and subtract_reported() makes deltas. */
static void read_threads(const struct tracer *tracer)
{
    snapshot.thread_count = count_in_use(tracer->globals->threads_used, 1, MAX_THREADS);
    for (unsigned index = 0; index < snapshot.thread_count; index++) {
        struct thread_delta *thread = &snapshot.threads[index];
        enum slot_state state = __atomic_load_n(&tracer->threads[index].state, __ATOMIC_ACQUIRE);
        struct thread_slot slot = tracer->threads[index];
        *thread = (struct thread_delta){
            .state = index == OTHER_THREADS ? SLOT_IN_USE : state,
            .pid = slot.pid,
            .tid = slot.tid,
            .born_ns = slot.born_ns,
            .charged_ns = slot.charged_ns,
            .uncharged_ns = slot.uncharged_ns,
            .switches = slot.switches,
            .signal_overflows = slot.signal_overflows,
            .loop = state == SLOT_FREE ? NULL : loop_read(tracer, index),
        };
        memcpy(thread->name, slot.name, NAME_BYTES - 1);
    }
}

/* False for a thread born since read_threads(): it waits for the next snapshot. */
static bool is_known(unsigned thread)
{
    return thread < snapshot.thread_count && snapshot.threads[thread].state != SLOT_FREE;
}

static void read_cells(const struct tracer *tracer)
{
    snapshot.cell_count = count_in_use(tracer->globals->cells_used, MAX_CALLS, MAX_CELLS);
    for (unsigned index = 0; index < snapshot.cell_count; index++) {
        volatile struct cell *cell = &tracer->cells[index];
        unsigned call = __atomic_load_n(&cell->call, __ATOMIC_ACQUIRE);
        snapshot.cells[index].call = 0;
        if (!call || !is_known(cell->thread))
            continue;
        struct thread_delta *thread = &snapshot.threads[cell->thread];
        snapshot.cells[index] = (struct cell_delta){
            .next = thread->cells,
            .call = call,
            .calls = cell->calls,
            .timed = cell->timed,
            .wall_ns = cell->wall_ns,
            .cpu_ns = cell->cpu_ns,
            .max_ns = __atomic_exchange_n(&cell->max_ns, 0, __ATOMIC_RELAXED),
            .bytes = cell->bytes,
            .eagain = cell->eagain,
        };
        thread->cells = &snapshot.cells[index];
    }
}

static bool is_read(unsigned cell)
{
    return cell < snapshot.cell_count && snapshot.cells[cell].call;
}

static void add_unfinished_work(const struct tracer *tracer)
{
    FILE *samples = tracer_sample_threads(tracer);
    for (struct thread_sample sample; fread(&sample, sizeof sample, 1, samples) == 1;) {
        if (!is_known(sample.thread))
            continue;
        struct thread_delta *thread = &snapshot.threads[sample.thread];
        struct cell_delta *cell = is_read(sample.cell) ? &snapshot.cells[sample.cell] : NULL;
        thread->charged_ns += sample.charged_ns;
        if (cell) {
            cell->wall_ns += sample.call_wall_ns;
            cell->cpu_ns += sample.call_cpu_ns;
        }
        if (thread->loop) {
            thread->loop->counters[LOOP_BUSY_NS] += sample.busy_ns;
            thread->loop->counters[LOOP_WAIT_NS] += sample.wait_ns;
        }
        if (sample.thread == OTHER_THREADS)
            continue;
        memcpy(thread->name, sample.name, NAME_BYTES - 1);
        thread->inside_call = cell ? cell->call : 0;
        thread->inside_ns = sample.call_wall_ns;
        thread->inside_inherited = sample.inherited;
    }
    fclose(samples);
}

static void subtract_reported(void)
{
    for (unsigned index = 0; index < snapshot.thread_count; index++) {
        if (!is_known(index))
            continue;
        struct thread_delta *thread = &snapshot.threads[index];
        struct thread_slot *before = &reported.threads[index];
        thread->charged_ns = advance(&before->charged_ns, thread->charged_ns);
        thread->uncharged_ns = advance(&before->uncharged_ns, thread->uncharged_ns);
        thread->switches = advance(&before->switches, thread->switches);
        thread->signal_overflows = advance(&before->signal_overflows, thread->signal_overflows);
        if (thread->loop)
            loop_subtract_reported(thread->loop);

        /* We cannot tell which call lost time to steal, so each gives up its share. */
        uint64_t on_cpu_ns = thread->charged_ns + thread->uncharged_ns;
        double charged_share = on_cpu_ns ? (double)thread->charged_ns / on_cpu_ns : 1;
        for (struct cell_delta *cell = thread->cells; cell; cell = cell->next) {
            struct cell *totals = &reported.cells[cell - snapshot.cells];
            cell->calls = advance(&totals->calls, cell->calls);
            cell->timed = advance(&totals->timed, cell->timed);
            cell->wall_ns = advance(&totals->wall_ns, cell->wall_ns);
            cell->cpu_ns = advance(&totals->cpu_ns, cell->cpu_ns) * charged_share;
            cell->bytes = advance(&totals->bytes, cell->bytes);
            cell->eagain = advance(&totals->eagain, cell->eagain);
        }
    }
}

static bool is_retired(const struct tracer *tracer, unsigned cell)
{
    return snapshot.threads[tracer->cells[cell].thread].state == SLOT_RETIRED;
}

static void read_errors(const struct tracer *tracer)
{
    static struct error_key keys[MAX_ERROR_KINDS];
    static __u64 totals[MAX_ERROR_KINDS];
    int errors_fd = tracer_map_fd(tracer, "errors");
    if (!reported.errors_fd)
        reported.errors_fd = bpf_map_create(BPF_MAP_TYPE_HASH, "reported_errors", sizeof *keys,
                                            sizeof *totals, MAX_ERROR_KINDS, NULL);
    __u32 position, count = MAX_ERROR_KINDS;
    if (reported.errors_fd < 0 ||
        (bpf_map_lookup_batch(errors_fd, NULL, &position, keys, totals, &count, NULL) &&
         errno != ENOENT))
        fail("cannot read the error counts: %m. The intervals written so far will open.");

    for (unsigned i = 0; i < count; i++) {
        if (!is_read(keys[i].cell))
            continue;
        __u64 before = 0;
        bpf_map_lookup_elem(reported.errors_fd, &keys[i], &before);
        if (totals[i] > before) {
            struct cell_delta *cell = &snapshot.cells[keys[i].cell];
            snapshot.errors[i] =
                (struct error_delta){cell->errors, keys[i].code, totals[i] - before};
            cell->errors = &snapshot.errors[i];
        }
        if (is_retired(tracer, keys[i].cell)) {
            bpf_map_delete_elem(errors_fd, &keys[i]);
            bpf_map_delete_elem(reported.errors_fd, &keys[i]);
        } else if (totals[i] > before) {
            bpf_map_update_elem(reported.errors_fd, &keys[i], &totals[i], BPF_ANY);
        }
    }
}

static void read_histogram(const struct tracer *tracer, unsigned index, unsigned call)
{
    if (!call || call >= snapshot.call_count)
        return;
    /* A call's 32-bit twin has the same name, and so shares its histogram. */
    unsigned first = 1;
    while (strcmp(snapshot.call_names[first], snapshot.call_names[call]) != 0)
        first++;
    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
        snapshot.histograms[first][bucket] += advance(&reported.histograms[index].buckets[bucket],
                                                      tracer->histograms[index].buckets[bucket]);
}

static void read_calls(const struct tracer *tracer)
{
    volatile struct globals *globals = tracer->globals;
    snapshot.call_count = count_in_use(globals->calls_used, 1, MAX_CALLS);
    memset(snapshot.histograms, 0, snapshot.call_count * sizeof *snapshot.histograms);
    for (unsigned call = 1; call < snapshot.call_count; call++) {
        name_call(globals->calls[call], snapshot.call_names[call]);
        snapshot.call_abis[call] = globals->calls[call].abi;
        read_histogram(tracer, call, call);
    }
    unsigned histogram_count = count_in_use(globals->histograms_used, MAX_CALLS, MAX_HISTOGRAMS);
    for (unsigned index = MAX_CALLS; index < histogram_count; index++)
        read_histogram(tracer, index, tracer->histograms[index].call);
}

static void read_losses(const struct tracer *tracer)
{
    for (int loss = 0; loss < LOSS_COUNT; loss++)
        snapshot.lost[loss] = advance(&reported.lost[loss], tracer->globals->lost[loss]);
    snapshot.skipped_runs = advance(&reported.skipped_runs, tracer_skipped_runs(tracer));
}

static void recycle_retired_threads(const struct tracer *tracer)
{
    int free_cells_fd = tracer_map_fd(tracer, "free_cells");
    int free_threads_fd = tracer_map_fd(tracer, "free_threads");
    for (unsigned index = 0; index < snapshot.thread_count; index++) {
        if (snapshot.threads[index].state != SLOT_RETIRED)
            continue;
        for (struct cell_delta *cell = snapshot.threads[index].cells; cell; cell = cell->next) {
            __u32 cell_index = cell - snapshot.cells;
            tracer->cells[cell_index] = reported.cells[cell_index] = (struct cell){0};
            bpf_map_update_elem(free_cells_fd, NULL, &cell_index, BPF_ANY);
        }
        if (snapshot.threads[index].loop)
            loop_recycle(tracer, index);
        tracer->threads[index] = reported.threads[index] = (struct thread_slot){0};
        bpf_map_update_elem(free_threads_fd, NULL, &index, BPF_ANY);
    }
}

const struct snapshot *snapshot_take(const struct tracer *tracer)
{
    snapshot.tracer = tracer;
    /* Totals first, unfinished work second: see leave_call(). */
    read_threads(tracer);
    read_cells(tracer);
    snapshot.taken_ns = monotonic_ns();
    read_calls(tracer);
    add_unfinished_work(tracer);
    subtract_reported();
    read_errors(tracer);
    read_losses(tracer);
    recycle_retired_threads(tracer);
    return &snapshot;
}
