/* What a loop does between its waits: accepts, transfers and control calls. */
#pragma once

#include "waits.h"

enum {
    IPPROTO_TCP = 6,
    SMALL_SEND_BYTES = 128,
    TRACE_SIGNAL_OVERFLOW_FAIL = 3,
    POLL_IN = 1,
    POLL_HUP = 6,
};

/*
 * TCP stamps rcvq_space.time when the handshake ends, and next when the server reads. So a
 * connection's time in the queue needs no hook on the network path.
 */
static __noinline void count_accept_wait(struct task_struct *task, __u64 listener_inode, int fd)
{
    struct sock *sock = sock_of(file_at(task, fd));
    if (BPF_CORE_READ(sock, sk_protocol) != IPPROTO_TCP)
        return;
    __u64 established_ns = BPF_CORE_READ((struct tcp_sock *)sock, rcvq_space.time) * 1000;
    __u64 now_ns = bpf_ktime_get_ns();
    if (!established_ns || established_ns > now_ns)
        return;
    struct accept_waits *waits = bpf_map_lookup_elem(&accept_waits, &listener_inode);
    if (!waits) {
        struct accept_waits *zeros = bpf_map_lookup_elem(&no_accept_waits, &(__u32){0});
        if (zeros)
            bpf_map_update_elem(&accept_waits, &listener_inode, zeros, BPF_NOEXIST);
        waits = bpf_map_lookup_elem(&accept_waits, &listener_inode);
    }
    if (waits)
        __sync_fetch_and_add(&waits->buckets[bucket_of(now_ns - established_ns)], 1);
    else
        count_loss(LOSS_ACCEPTS);
}

static __always_inline void note_accept(struct task_struct *task, struct thread_state *state,
                                        struct loop *loop, int listener_fd, long result)
{
    struct file *listener = file_at(task, listener_fd);
    __u64 listener_inode = BPF_CORE_READ(listener, f_inode, i_ino);
    if (result >= 0)
        count_accept_wait(task, listener_inode, result);
    if (!state->loop_rank)
        return;
    loop->listener_inode = listener_inode;
    loop->counters[LOOP_ACCEPTED] += result >= 0;
    state->made_progress |= result >= 0;
    state->iteration.transfers += result >= 0;
    if (!state->iteration.has_accepted) {
        state->iteration.has_accepted = true;
        loop->counters[LOOP_ACCEPT_PHASES]++;
        loop->counters[LOOP_ACCEPT_MISSES] += result == -EAGAIN;
    }
}

/* A reply is the sends on one socket, up to a receive, a wait or a send on another. */
static __always_inline void note_send(struct iteration *iteration, struct loop *loop, int fd,
                                      long bytes)
{
    if (iteration->replying_on != fd + 1U)
        loop->counters[LOOP_REPLIES]++;
    else if (bytes < SMALL_SEND_BYTES)
        loop->counters[LOOP_SMALL_SENDS]++;
    iteration->replying_on = fd + 1;
}

static __always_inline void note_transfer(struct thread_state *state, struct loop *loop,
                                          enum medium medium, bool is_write, int fd, long result)
{
    __u64 *counters = &loop->counters[is_write ? LOOP_WRITES : LOOP_READS];
    state->made_progress |= result > 0;
    if (medium == MEDIUM_FILE) {
        counters[MEDIUM_FILE]++;
    } else if (medium != MEDIUM_SOCKET) {
        counters[MEDIUM_OTHER]++;
    } else {
        counters[MEDIUM_SOCKET]++;
        state->iteration.transfers += result > 0;
        if (!is_write)
            state->iteration.replying_on = 0;
        else if (result > 0)
            note_send(&state->iteration, loop, fd, result);
    }
}

/* Other loops read a non-blocking one like any descriptor. A signal loop does so to poll. */
static __always_inline void note_signalfd_read(struct task_struct *task, struct thread_state *state,
                                               struct loop *loop, int fd)
{
    struct file *file = file_at(task, fd);
    if (!(BPF_CORE_READ(file, f_flags) & O_NONBLOCK))
        start_signal_loop(state, MECHANISM_SIGNALFD, fd);
    else if (loop->mechanism == MECHANISM_SIGNALFD)
        begin_waiting(task, state, loop, false);
}

/* A thread with no loop: this call may be the first sign of one, and Go accepts on any thread. */
static __always_inline bool matters_without_loop(enum part part, long result)
{
    return part == PART_ACCEPT || part == PART_SIGWAIT ||
           (part == PART_READ && result > 0 && (__u64)result % SIGNALFD_SIGINFO_BYTES == 0);
}

static __always_inline void note_work(struct task_struct *task, struct thread_state *state,
                                      struct pt_regs *regs, enum part part, long result,
                                      __u64 wall_ns)
{
    if (!state->loop_rank && !matters_without_loop(part, result))
        return;
    struct loop *loop = loop_at(state->slot);
    if (!loop)
        return;
    int fd = argument(regs, 0);
    if (part >= PART_READ && part <= PART_SEND) {
        enum medium medium = part >= PART_RECV ? MEDIUM_SOCKET : medium_of(task, fd);
        if (medium == MEDIUM_FILE && state->loop_rank)
            loop->counters[LOOP_FILE_NS] += wall_ns;
        if (medium == MEDIUM_SIGNALFD)
            note_signalfd_read(task, state, loop, fd);
        else if (state->loop_rank)
            note_transfer(state, loop, medium, part == PART_WRITE || part == PART_SEND, fd, result);
    } else if (part == PART_ACCEPT) {
        note_accept(task, state, loop, fd, result);
    } else if (part == PART_EPOLL_CTL) {
        __u64 operation = (__u32)argument(regs, 1) - 1;
        barrier_var(operation);
        if (operation <= LOOP_MODIFIES - LOOP_ADDS)
            loop->counters[LOOP_ADDS + operation]++;
    } else if (part == PART_SIGWAIT && (result >= SIGRTMIN || result == SIGIO)) {
        start_signal_loop(state, MECHANISM_SIGNALS, -1);
    } else if (part == PART_URING_ENTER) {
        state->made_progress |= result > 0;
    } else if (part == PART_EXEC && result == 0) {
        abandon_iteration(state);
        state->loop_rank = 0;
    }
    if (result == -EAGAIN && state->loop_rank && part >= PART_READ)
        loop->counters[LOOP_EAGAIN]++;
}

/* An I/O signal that does not fit in the queue is dropped, and SIGIO is sent in its place. */
SEC("tp_btf/signal_generate")
int on_signal(__u64 *args)
{
    if ((int)args[4] != TRACE_SIGNAL_OVERFLOW_FAIL)
        return 0;
    struct kernel_siginfo *info = (struct kernel_siginfo *)args[1];
    int code = BPF_CORE_READ(info, si_code);
    struct thread_state *state = state_of((struct task_struct *)args[2]);
    struct thread_slot *slot = state ? slot_at(state->slot) : 0;
    if (slot && code >= POLL_IN && code <= POLL_HUP)
        __sync_fetch_and_add(&slot->signal_overflows, 1);
    return 0;
}
