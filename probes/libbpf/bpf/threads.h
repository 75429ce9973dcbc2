/* Decides which threads are traced, and follows them from birth to death. */
#pragma once

#include "scheduler.h"

enum {
    MAX_ANCESTORS = 64
};

static __always_inline void read_name(char *name, struct task_struct *task)
{
    bpf_core_read(name, NAME_BYTES, &task->comm);
}

static __always_inline __u32 visible_pid(struct task_struct *task)
{
    return id_at_level(BPF_CORE_READ(task, group_leader), globals.pid_level);
}

static __always_inline struct thread_state *start_tracing(struct task_struct *task)
{
    struct thread_state *state =
        bpf_task_storage_get(&states, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (!state) {
        count_loss(LOSS_THREADS);
        return 0;
    }
    if (__sync_lock_test_and_set(&state->claimed, 1))
        return state;
    __sync_fetch_and_add(&globals.live_threads, 1);
    state->settled_ns = task->se.sum_exec_runtime;

    __u32 index = take_index(&free_threads, &globals.threads_used, 1, MAX_THREADS);
    struct thread_slot *slot = slot_at(index);
    if (index == OTHER_THREADS || !slot)
        return state;
    slot->pid = visible_pid(task);
    slot->tid = id_at_level(task, globals.pid_level);
    slot->born_ns = task->start_time;
    read_name(slot->name, task);
    barrier();
    slot->state = SLOT_IN_USE;
    state->slot = index;
    return state;
}

static __always_inline bool belongs_to_target(struct task_struct *task)
{
    for (int generation = 0; generation < MAX_ANCESTORS; generation++) {
        __u32 pid = visible_pid(task);
        if (!pid || pid == settings.probe_pid)
            return false;
        if (bpf_map_lookup_elem(&targets, &pid))
            return true;
        if (!settings.follow_children)
            return false;
        task = BPF_CORE_READ(task, real_parent);
    }
    return false;
}

/* Finds the threads that are older than the probe. Runs before calls are traced. */
SEC("iter/task")
int seed_threads(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    if (!task || task->flags & (PF_EXITING | PF_KTHREAD) || state_of(task))
        return 0;
    globals.pid_level = bpf_get_current_task_btf()->thread_pid->level;
    if (belongs_to_target(task) && start_tracing(task))
        globals.seeded_threads++;
    return 0;
}

SEC("iter/task")
int sample_threads(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    if (!task)
        return 0;
    struct thread_state *state = state_of(task);
    if (!state)
        return 0;
    adopt_current_call(task, state);

    struct thread_sample sample;
    __builtin_memset(&sample, 0, sizeof sample);
    sample.thread = state->slot;
    sample.cell = READ_ONCE(state->cell);
    sample.inherited = state->inherited;
    __u64 entered_ns = READ_ONCE(state->entered_ns), running_ns = READ_ONCE(state->running_ns);
    __u64 settled_ns = READ_ONCE(state->settled_ns);
    __u64 busy_since_ns = READ_ONCE(state->iteration.busy_since_ns);
    __u64 waiting_since_ns = READ_ONCE(state->waiting_since_ns);
    __u64 now_ns = bpf_ktime_get_ns();
    sample.busy_ns = busy_since_ns ? now_ns - busy_since_ns : 0;
    sample.wait_ns = waiting_since_ns ? now_ns - waiting_since_ns : 0;
    if (sample.busy_ns >= STALL_NS)
        send_stall(task, state, busy_since_ns, now_ns, true);
    if (sample.cell) {
        sample.call_wall_ns = now_ns - entered_ns;
        sample.call_cpu_ns = running_ns ? now_ns - running_ns : 0;
    }
    sample.charged_ns = task->se.sum_exec_runtime - settled_ns;
    read_name(sample.name, task);
    bpf_seq_write(context->meta->seq, &sample, sizeof sample);
    return 0;
}

/* What a thread was doing when we detached says nothing of now. Runs before calls are traced. */
SEC("iter/task")
int forget_calls(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct thread_state *state = task ? state_of(task) : 0;
    if (!state)
        return 0;
    abandon_iteration(state);
    __builtin_memset(state, 0, __builtin_offsetof(struct thread_state, slot));
    return 0;
}

/* Membership passes from parent to child at birth, so it survives exec and orphaning. */
SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *args)
{
    struct task_struct *parent = (struct task_struct *)args[0];
    struct task_struct *child = (struct task_struct *)args[1];
    if (!state_of(parent) || (!settings.follow_children && child->tgid != parent->tgid))
        return 0;
    struct thread_state *state = start_tracing(child);
    if (state)
        state->newborn = true;
    return 0;
}

static __always_inline void note_exit(struct task_struct *task, struct thread_state *state)
{
    struct thread_slot *slot = slot_at(state->slot);
    if (state->exited || !slot)
        return;
    state->exited = true;
    abandon_iteration(state);
    if (state->slot != OTHER_THREADS)
        read_name(slot->name, task);
    __sync_fetch_and_add(&globals.live_threads, -1);
}

SEC("tp_btf/sched_process_exit")
int on_exit(__u64 *args)
{
    struct task_struct *task = (struct task_struct *)args[0];
    struct thread_state *state = state_of(task);
    if (state)
        note_exit(task, state);
    return 0;
}

/* A thread still runs after its exit event. Only now will nothing write to its slot again. */
SEC("tp_btf/sched_process_free")
int on_free(__u64 *args)
{
    struct task_struct *task = (struct task_struct *)args[0];
    struct thread_state *state = state_of(task);
    if (!state)
        return 0;
    note_exit(task, state);
    struct thread_slot *slot = slot_at(state->slot);
    if (slot && state->slot != OTHER_THREADS)
        slot->state = SLOT_RETIRED;
    return 0;
}
