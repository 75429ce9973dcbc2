/* Keeps the traced threads equal to those in a cgroup. Loaded only for --cgroup. */
#pragma once

#include "../shared_cgroup.h"
#include "threads.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct kernfs_node {
    const char *name;
    __u64 id; /* the inode of the cgroup's folder */
};

struct cgroup_root {
    int hierarchy_id;
};

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
    struct cgroup_root *root;
};

struct css_set {
    struct cgroup *dfl_cgrp;
};

#pragma clang attribute pop

enum {
    MAX_CGROUP_DEPTH = 64
};

MAPPED_ARRAY(struct cgroup_path, 1) cgroup_path SEC(".maps");

HASH(struct cgroup_step, __u8, MAX_CGROUP_STEPS) cgroup_steps SEC(".maps");

/* Wakes the loader, to run sweep_cgroup(). The size is a page on any machine. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 1 << 16);
} sweep_requests SEC(".maps");

/* The v1 hierarchies fire the same tracepoints, and their ids overlap with those of v2. */
static __always_inline bool is_in_v2(struct cgroup *cgroup)
{
    return BPF_CORE_READ(cgroup, root, hierarchy_id) == 0;
}

static __always_inline struct cgroup *parent_of(struct cgroup *cgroup)
{
    return BPF_CORE_READ(cgroup, self.parent, cgroup);
}

static __always_inline bool is_target_or_below(struct cgroup *cgroup)
{
    struct cgroup_path *path = bpf_map_lookup_elem(&cgroup_path, &(__u32){0});
    if (!path)
        return false;
    __u64 target_id = path->ids[path->last_step % MAX_CGROUP_STEPS];
    for (int depth = 0; depth < MAX_CGROUP_DEPTH; depth++) {
        if (!cgroup)
            return false;
        if (BPF_CORE_READ(cgroup, kn, id) == target_id)
            return true;
        cgroup = parent_of(cgroup);
    }
    count_loss(LOSS_THREADS);
    return false;
}

/* Starts or stops tracing the thread, as its cgroup says. True if that was a change. */
static __always_inline bool follow_cgroup(struct task_struct *task, bool newborn)
{
    if (task->flags & (PF_EXITING | PF_KTHREAD))
        return false;
    struct thread_state *state = state_of(task);
    if (is_target_or_below(BPF_CORE_READ(task, cgroups, dfl_cgrp)) == !!state)
        return false;
    if (state)
        return stop_tracing(task, state);

    __u32 pid = visible_pid(task);
    if (!pid)
        count_loss(LOSS_THREADS); /* outside our pid namespace, no iterator would reach it */
    /* The unwinder is our grandchild. */
    struct task_struct *parent = BPF_CORE_READ(task, real_parent);
    bool is_ours = pid == settings.probe_pid || visible_pid(parent) == settings.probe_pid ||
                   visible_pid(BPF_CORE_READ(parent, real_parent)) == settings.probe_pid;
    if (!pid || is_ours || !(state = start_tracing(task)))
        return false;
    state->newborn = newborn;
    return true;
}

/* By now a child is in its cgroup, which with CLONE_INTO_CGROUP need not be its parent's. */
SEC("?tp_btf/task_newtask")
int on_birth_in_cgroup(__u64 *args)
{
    follow_cgroup((struct task_struct *)args[0], true);
    return 0;
}

/* Of a process that moves, we are given only the first thread. The others wait for a sweep. */
SEC("?tp_btf/cgroup_attach_task")
int on_cgroup_move(__u64 *args)
{
    struct task_struct *task = (struct task_struct *)args[2];
    bool whole_process = args[3];
    if (!is_in_v2((struct cgroup *)args[0]))
        return 0;
    bool changed = follow_cgroup(task, false);
    int others = whole_process ? BPF_CORE_READ(task, signal, nr_threads) - 1 : 0;
    if (others <= 0)
        return 0;
    /* A first thread that has exited stays behind, and tells us only where the others were. */
    if (task->flags & PF_EXITING)
        changed = is_target_or_below((struct cgroup *)args[0]) || state_of(task);
    if (changed) {
        __sync_fetch_and_add(&globals.lost[LOSS_MOVES], others);
        bpf_ringbuf_output(&sweep_requests, &others, sizeof others, BPF_RB_FORCE_WAKEUP);
    }
    return 0;
}

SEC("?iter/task")
int sweep_cgroup(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    if (task && follow_cgroup(task, false))
        globals.seeded_threads++;
    return 0;
}

/* Fires before the new folder can be seen, so nothing can enter it before we know its id. */
SEC("?tp_btf/cgroup_mkdir")
int on_cgroup_made(__u64 *args)
{
    struct cgroup *cgroup = (struct cgroup *)args[0];
    struct cgroup_path *path = bpf_map_lookup_elem(&cgroup_path, &(__u32){0});
    if (!path || !is_in_v2(cgroup))
        return 0;
    struct cgroup_step key;
    __builtin_memset(&key, 0, sizeof key);
    bpf_probe_read_kernel_str(key.name, sizeof key.name, BPF_CORE_READ(cgroup, kn, name));
    __u64 id = BPF_CORE_READ(cgroup, kn, id);
    __u64 parent_id = BPF_CORE_READ(parent_of(cgroup), kn, id);
#pragma unroll
    for (int step = 1; step < MAX_CGROUP_STEPS; step++) {
        if (path->ids[step - 1] != parent_id)
            continue;
        key.step = step;
        if (bpf_map_lookup_elem(&cgroup_steps, &key))
            path->ids[step] = id;
        break;
    }
    return 0;
}
