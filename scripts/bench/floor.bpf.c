/* The least that timing a call can cost: two programs, and a clock read in each for one pid. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

struct {
    __u64 pid, last_ns;
} state;

static int read_clock(void)
{
#ifndef EMPTY
    if (bpf_get_current_pid_tgid() >> 32 == state.pid)
        state.last_ns = bpf_ktime_get_ns();
#endif
    return 0;
}

SEC("tp_btf/sys_enter")
int on_enter(void)
{
    return read_clock();
}

SEC("tp_btf/sys_exit")
int on_return(void)
{
    return read_clock();
}

char LICENSE[] SEC("license") = "GPL";
