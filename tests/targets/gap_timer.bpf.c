/*
 * Adds up one thread's time on a CPU from each return to the next entry. The probe gets the same
 * figure another way, by subtracting the calls from the kernel's charge.
 */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

/* Only the host taking our CPU away makes a gap of the echo server this long. */
#define STOLEN_NS 100000

struct task_struct {
    int pid;
} __attribute__((preserve_access_index));

struct {
    __u64 pid, gaps_ns, between_calls, since_ns;
} timer;

static void end_gap(void)
{
    __u64 gap_ns = bpf_ktime_get_ns() - timer.since_ns;
    if (timer.between_calls && gap_ns < STOLEN_NS)
        timer.gaps_ns += gap_ns;
}

SEC("tp_btf/sys_enter")
int on_enter(void)
{
    if ((__u32)bpf_get_current_pid_tgid() == timer.pid) {
        end_gap();
        timer.between_calls = 0;
    }
    return 0;
}

SEC("tp_btf/sys_exit")
int on_return(void)
{
    if ((__u32)bpf_get_current_pid_tgid() == timer.pid) {
        timer.between_calls = 1;
        timer.since_ns = bpf_ktime_get_ns();
    }
    return 0;
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *args)
{
    if (((struct task_struct *)args[1])->pid == (int)timer.pid)
        end_gap();
    if (((struct task_struct *)args[2])->pid == (int)timer.pid)
        timer.since_ns = bpf_ktime_get_ns();
    return 0;
}

char LICENSE[] SEC("license") = "GPL";
