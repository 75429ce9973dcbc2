/* The CPU quota that holds a thread back. */
#pragma once

#include "maps.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct cfs_bandwidth {
    __s64 period;
    __u64 quota, throttled_time;
};

struct task_group {
    struct task_group *parent;
    struct cfs_bandwidth cfs_bandwidth;
};

#pragma clang attribute pop

enum {
    MAX_QUOTA_DEPTH = 8
};

/* A pod has a quota above its container's. The one that has throttled most is to blame. */
static __always_inline void read_quota(struct quota *quota, struct task_struct *task)
{
    struct task_group *group = 0;
    if (!bpf_core_field_exists(group->cfs_bandwidth.throttled_time))
        return;
    group = BPF_CORE_READ(task, sched_task_group);
    for (int depth = 0; depth < MAX_QUOTA_DEPTH && group; depth++) {
        __u64 quota_ns = BPF_CORE_READ(group, cfs_bandwidth.quota);
        __u64 throttled_ns = BPF_CORE_READ(group, cfs_bandwidth.throttled_time);
        if (quota_ns != ~0ULL && throttled_ns >= quota->throttled_ns)
            *quota =
                (struct quota){quota_ns, BPF_CORE_READ(group, cfs_bandwidth.period), throttled_ns};
        group = BPF_CORE_READ(group, parent);
    }
}
