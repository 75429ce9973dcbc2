/* Gathers evidence during an iteration, and sends it up if the iteration is a stall. */
#pragma once

#include "pollers.h"

enum {
    NOTABLE_CALL_NS = 1000000,
    WALK_PERIOD_NS = 1000000,
};

static __always_inline void take_stack(void *context, struct stack *stack)
{
    long bytes =
        bpf_get_stack(context, stack->addresses, sizeof stack->addresses, BPF_F_USER_STACK);
    stack->depth = bytes > 0 ? (__u64)bytes / sizeof *stack->addresses : 0;
}

/* The descriptor that the current thread's call is on, or -1. */
static __always_inline int descriptor_of_call(struct pt_regs *regs, enum part part)
{
    int fd = -1;
    if (part == PART_POLL || part == PART_PPOLL) {
        /* A resolver polls one socket. */
        if (bpf_probe_read_user(&fd, sizeof fd, (void *)argument(regs, 0)))
            fd = -1;
    } else if (part >= PART_READ && part <= PART_ON_FD) {
        fd = argument(regs, 0);
    }
    return fd;
}

static __always_inline void note_call_time(void *context, struct task_struct *task,
                                           struct thread_state *state, const struct cell *cell,
                                           __u64 wall_ns)
{
    if (wall_ns < NOTABLE_CALL_NS || wall_ns <= state->iteration.longest_call_ns)
        return;
    struct loop *loop = loop_at(state->slot);
    if (!loop || !is_busy(&state->iteration))
        return;
    state->iteration.longest_call_ns = wall_ns;
    state->iteration.longest_call = cell->call;
    struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(task);
    int fd = descriptor_of_call(regs, part_of(cell));
    describe(file_at(task, fd), fd, &loop->longest_call_object);
    take_stack(context, &loop->longest_call_stack);
}

/*
 * Only a thread itself can read its stack, and this may be the last chance: it may never wake. A
 * walk costs microseconds, so a thread that sleeps very often gets only its innermost frame.
 */
static __always_inline void note_sleep_in_call(void *context, struct task_struct *task,
                                               struct thread_state *state, struct loop *loop,
                                               const struct cell *cell)
{
    struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(task);
    state->sleeping_fd = descriptor_of_call(regs, part_of(cell));
    if (state->off_since_ns - state->walked_ns >= WALK_PERIOD_NS) {
        state->walked_ns = state->off_since_ns;
        take_stack(context, &loop->sleeping_stack);
    } else {
        loop->sleeping_stack.addresses[0] = instruction_pointer(regs);
        loop->sleeping_stack.depth = 1;
    }
}

static __always_inline void copy_stack(struct stack *to, const struct stack *from)
{
    bpf_probe_read_kernel(to, sizeof *to, from);
}

/* A long iteration is a backlog, and no stall, if it keeps getting round to its clients. */
static __always_inline void note_client_served(struct iteration *iteration, __u64 now_ns)
{
    __u64 since_ns = iteration->turn_since_ns ?: iteration->busy_since_ns;
    iteration->longest_turn_ns = greatest(iteration->longest_turn_ns, now_ns - since_ns);
    iteration->turn_since_ns = now_ns;
}

/* The loader takes a long stint in a shared loop for a stall only if it meets such a stretch. */
static __always_inline void note_lateness(struct thread_slot *slot, __u64 since_ns, __u64 now_ns)
{
    if (time_between(since_ns, now_ns) < settings.stall_ns)
        return;
    if (since_ns > slot->late_until_ns || since_ns < slot->late_since_ns)
        slot->late_since_ns = since_ns;
    slot->late_until_ns = now_ns;
}

/* The longest call may be the one that the thread is still in. */
static __always_inline void blame(struct stall *stall, struct task_struct *task,
                                  struct thread_state *state, struct loop *loop, __u64 now_ns,
                                  bool is_in_call)
{
    const struct stack *call_stack = &loop->longest_call_stack;
    stall->call = state->iteration.longest_call;
    stall->call_ns = state->iteration.longest_call_ns;
    bpf_probe_read_kernel(&stall->object, sizeof stall->object, &loop->longest_call_object);

    struct cell *cell = cell_at(state->cell);
    __u64 unfinished_ns = now_ns - state->entered_ns;
    if (is_in_call && cell && cell->call && (__s64)unfinished_ns > (__s64)stall->call_ns &&
        unfinished_ns >= NOTABLE_CALL_NS) {
        bool asleep = task->__state & TASK_ASLEEP;
        stall->call = cell->call;
        stall->call_ns = unfinished_ns;
        int fd = asleep ? state->sleeping_fd : -1;
        describe(file_at(task, fd), fd, &stall->object);
        call_stack = asleep ? &loop->sleeping_stack : 0;
    }

    stall->stack.depth = 0;
    bool calls_fault = stall->call_ns > stall->duration_ns / 2;
    if (state->iteration.next_sample_ns && !(calls_fault && call_stack))
        copy_stack(&stall->stack, &loop->sampled_stack);
    else if (stall->call && call_stack)
        copy_stack(&stall->stack, call_stack);
}

enum ending {
    ENDING_NONE,
    ENDING_WAIT,
    ENDING_DEATH,
};

static __noinline void send_stall(struct task_struct *task, struct thread_state *state,
                                  __u64 start_ns, __u64 now_ns, enum ending ending)
{
    bool ongoing = ending == ENDING_NONE;
    struct loop *loop = loop_at(state->slot);
    struct thread_slot *slot = slot_at(state->slot);
    if (!loop || !slot)
        return;
    struct stall *stall = bpf_ringbuf_reserve(&stalls, sizeof *stall, 0);
    if (!stall) {
        count_loss(LOSS_STALLS);
        return;
    }
    __u64 off_since_ns = state->off_since_ns;
    stall->pid = slot->pid;
    stall->tid = slot->tid;
    stall->slot = state->slot;
    stall->serial = state->loop.serial;
    stall->ongoing = ongoing;
    stall->is_fatal = ending == ENDING_DEATH;
    stall->grade = greatest(state->loop.grade, state->loop.pending_grade);
    /* Until its next wait tells, one that woke to accept may be taking one client at a time. */
    stall->is_shared = state->loop.is_shared || state->loop.is_pooled ||
                       (state->loop.has_unseen_set && state->iteration.has_accepted);
    stall->may_be_parked = state->iteration.may_be_parked;
    stall->start_ns = start_ns;
    stall->duration_ns = now_ns - start_ns;
    stall->off_cpu_ns = state->iteration.off_cpu_ns;
    stall->run_delay_ns = run_delay_ns_of(task) - state->iteration.run_delay_before_ns;
    if (ongoing && off_since_ns && off_since_ns < now_ns) {
        stall->off_cpu_ns += now_ns - off_since_ns;
        if (task->__state == TASK_RUNNING && !state->went_to_sleep)
            stall->run_delay_ns += now_ns - off_since_ns;
    }
    stall->transfers = state->iteration.transfers;
    stall->longest_turn_ns =
        greatest(state->iteration.longest_turn_ns,
                 time_between(state->iteration.turn_since_ns ?: start_ns, now_ns));
    blame(stall, task, state, loop, now_ns, ending != ENDING_WAIT);
    bpf_ringbuf_submit(stall, BPF_RB_NO_WAKEUP);
}

/*
 * The scheduler's tick is a timer that interrupts whatever computes, so it samples stacks with no
 * perf event and no extra wake-up. The stack is taken again each time the stall doubles.
 */
SEC("tp_btf/hrtimer_expire_entry")
int on_timer(__u64 *args)
{
    struct thread_state *state = state_of(bpf_get_current_task_btf());
    if (!state)
        return 0;
    __u64 since_ns = state->iteration.busy_since_ns;
    __u64 busy_ns = bpf_ktime_get_ns() - since_ns;
    struct loop *loop = loop_at(state->slot);
    if (!since_ns || !loop || busy_ns < (state->iteration.next_sample_ns ?: settings.stall_ns / 2))
        return 0;
    state->iteration.next_sample_ns = 2 * busy_ns;
    take_stack(args, &loop->sampled_stack);
    return 0;
}
