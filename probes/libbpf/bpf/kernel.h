/* The few kernel fields that we read. CO-RE finds their offsets in the running kernel. */
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pt_regs {
    unsigned long orig_ax; /* x86-64 */
    __s32 syscallno;       /* arm64 */
};

struct thread_info {
    unsigned long flags;
    __u32 status;
};

struct sched_entity {
    __u64 sum_exec_runtime;
};

struct upid {
    int nr;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct task_struct {
    struct thread_info thread_info;
    unsigned int __state;
    unsigned int flags;
    struct sched_entity se;
    int tgid;
    struct task_struct *real_parent;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    __u64 start_time;
    char comm[16];
};

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

#pragma clang attribute pop

enum {
    TASK_ASLEEP = 0x1 | 0x2, /* TASK_INTERRUPTIBLE, TASK_UNINTERRUPTIBLE */
    TASK_DEAD = 0x80,
    PF_EXITING = 0x4,
    PF_IO_WORKER = 0x10,
    PF_KTHREAD = 0x200000,
    EAGAIN = 11,
    ERESTART_RESTARTBLOCK = 516,
    MAX_ERRNO = 4095,
};

#define READ_ONCE(field) (*(volatile typeof(field) *)&(field))
#define WRITE_ONCE(field, value) (*(volatile typeof(field) *)&(field) = (value))

#if defined(__TARGET_ARCH_x86)
enum {
    TS_COMPAT = 0x2
};

static __always_inline bool in_compat_call(struct task_struct *task)
{
    return task->thread_info.status & TS_COMPAT;
}

/* Negative if the task entered the kernel by an interrupt or a fault. */
static __always_inline int saved_call_number(struct pt_regs *regs)
{
    return regs->orig_ax;
}
#elif defined(__TARGET_ARCH_arm64)
enum {
    TIF_32BIT = 22
};

static __always_inline bool in_compat_call(struct task_struct *task)
{
    return task->thread_info.flags >> TIF_32BIT & 1;
}

static __always_inline int saved_call_number(struct pt_regs *regs)
{
    return regs->syscallno;
}
#else
#error "the probe supports x86-64 and arm64"
#endif

/* The task's id as seen from the pid namespace at `level`, or 0 if it is above that one. */
static __always_inline __u32 id_at_level(struct task_struct *task, __u32 level)
{
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    if (BPF_CORE_READ(pid, level) < level)
        return 0;
    struct upid *upid =
        (void *)pid + bpf_core_field_offset(pid->numbers) + level * bpf_core_type_size(struct upid);
    return BPF_CORE_READ(upid, nr);
}
