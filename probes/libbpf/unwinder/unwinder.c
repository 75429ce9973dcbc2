#include "unwinder/unwinder.h"

#include <bpf/libbpf.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "unwinder/asking.h"
#include "unwinder/merging.h"
#include "unwinder/sandbox.h"
#include "unwinder/sleepers.h"
#include "unwinder/telling.h"

static const long ROUND_NS = 100 * NS_PER_MS;
/* More than this is spent only on what is new, such as a file's symbols. */
static const uint64_t ROUTINE_SAMPLE_NS = 400000;

static struct {
    volatile struct vigil *vigil;
    bool skips_one; /* that which the last unwinder died of */
    uint64_t began_ns, routine_ns;
} state;

static void tell_sample(const struct sample *sample)
{
    static struct native_stack stack;
    struct process *process = sample->occasion.pid ? process_of(sample) : NULL;
    if (!process || sample->occasion.kind == SAMPLE_GREETING ||
        (sample->runs && !(sample = with_sleeping_stack(process, sample))))
        return;
    struct occasion occasion = with_missed_weight(sample->occasion);
    begin_stack(&occasion);
    for (unsigned i = 0; i < MIN(sample->kernel_depth, MAX_KERNEL_FRAMES); i++)
        tell_kernel_frame(sample->kernel[i] - (i > 0));
    bool can_unwind = sample->stack_bytes && process->layout;
    if (can_unwind) {
        unwind(process->layout, sample, &stack);
        tell_user_frames(process, sample, &stack);
    }
    end_stack(can_unwind ? !stack.is_whole || sample->is_script_cut : sample->stack_bytes);
}

/* Stops at the first that came after the round began, or a busy target would keep it going. */
static int take_sample(void *, void *data, size_t)
{
    const struct sample *sample = data;
    uint64_t began_ns = monotonic_ns();
    state.vigil->samples_begun++;
    state.vigil->is_busy = true;
    vouch_for((struct file_id){0});
    if (!state.skips_one)
        tell_sample(sample);
    state.vigil->is_busy = state.skips_one = false;
    state.routine_ns += MIN(monotonic_ns() - began_ns, ROUTINE_SAMPLE_NS);
    return sample->occasion.taken_ns > state.began_ns + NS_PER_MS ? -1 : 0;
}

void unwinder_run(const struct unwinder_fds *fds, int opener_fd, volatile struct vigil *vigil,
                  const struct strikes *strikes)
{
    state.vigil = vigil;
    state.skips_one = strikes->count;
    asking_start(opener_fd, vigil, strikes);
    telling_start(fds->loader);
    modules_start();
    struct ring_buffer *ring = ring_buffer__new(fds->samples, take_sample, NULL, NULL);
    struct runtime *runtimes = mmap(NULL, RUNTIME_SLOTS * sizeof *runtimes, PROT_READ | PROT_WRITE,
                                    MAP_SHARED, fds->runtimes, 0);
    if (!ring || runtimes == MAP_FAILED || !sandbox_enter())
        return;
    processes_start(runtimes);
    for (uint64_t told_cpu_ns = vigil->opener_cpu_ns;;) {
        struct pollfd watched[] = {{.fd = fds->loader, .events = POLLIN},
                                   {.fd = fds->samples, .events = POLLIN}};
        ppoll(watched, 2, &(struct timespec){.tv_nsec = ROUND_NS}, NULL);
        if (watched[0].revents && read(fds->loader, &(char){0}, 1) <= 0)
            return;
        state.began_ns = monotonic_ns();
        state.routine_ns = 0;
        ring_buffer__consume(ring);
        forget_dead_processes();
        uint64_t cpu_ns = thread_cpu_ns() + vigil->opener_cpu_ns - told_cpu_ns;
        told_cpu_ns += cpu_ns;
        tell_caught_up(state.began_ns, cpu_ns, MIN(state.routine_ns, cpu_ns));
    }
}
