/* Says what each of a loop's sleeps was for, so that all of its time is accounted for. */
#pragma once

#include "stalls.h"

HASH(struct block_key, struct block, MAX_BLOCKS) blocks SEC(".maps");

/* In a pool, the last to leave the wait must go back to it, or see that another does. */
static __always_inline bool holds_poller(const struct thread_state *state)
{
    struct poller *poller = poller_at(state->loop.file);
    return poller && poller->holder == state->slot && state->loop.mechanism == MECHANISM_EPOLL &&
           !has_sleeper(state->loop.file);
}

static __always_inline enum loop_counter reason_for_sleep(struct task_struct *task,
                                                          const struct thread_state *state,
                                                          const struct cell *cell)
{
    if (task->__state & TASK_STOPPED)
        return LOOP_STOPPED_NS;
    if (state->waiting_since_ns)
        return LOOP_IDLE_NS;
    if (!state->cell)
        return task->__state & TASK_UNINTERRUPTIBLE ? LOOP_FAULT_NS : LOOP_STOPPED_NS;
    bool may_park = state->loop.is_shared || (state->loop.is_pooled && !state->owed_replies);
    return may_park && part_of(cell) == PART_FUTEX ? LOOP_PARKED_NS : LOOP_BLOCKED_NS;
}

/* A pool parks on a futex, and a lock waits on one. Only the poller left unattended tells. */
static __always_inline enum loop_counter sleep_counter_of(const struct thread_state *state)
{
    bool is_locked_out = state->sleep_counter == LOOP_PARKED_NS && holds_poller(state);
    return is_locked_out ? LOOP_BLOCKED_NS : state->sleep_counter;
}

/* The scheduler counts the wait for a CPU that follows a sleep, once the thread has one. */
static __always_inline __u64 uncounted_run_delay_ns(struct task_struct *task,
                                                    const struct thread_state *state)
{
    return state->run_delay_seen_ns ? run_delay_ns_of(task) - state->run_delay_seen_ns : 0;
}

static __always_inline __u64 uncounted_sleep_ns(struct task_struct *task,
                                                const struct thread_state *state, __u64 now_ns)
{
    __u64 off_since_ns = READ_ONCE(state->off_since_ns);
    if (off_since_ns)
        return state->went_to_sleep ? time_between(off_since_ns, now_ns) : 0;
    return time_between(uncounted_run_delay_ns(task, state), state->slept_ns);
}

/* Connections to one peer count as one thing, and so do all clients, and all pipes. */
static __always_inline __u64 identity_of(struct file *file)
{
    enum medium medium = medium_of(file);
    if (medium != MEDIUM_SOCKET)
        return medium == MEDIUM_FILE ? inode_of(file) << 3 | medium : file ? medium : 0;
    struct sock *sock = sock_behind(file);
    __u64 peer = apparent_side_of((__u64)sock) == SIDE_ACCEPTED ? 0
                 : COMMON(sock, skc_family) == AF_UNIX
                     ? (__u64)unix_address_of(unix_peer_of(sock))
                     : (__u64)COMMON(sock, skc_daddr) << 16 | COMMON(sock, skc_dport);
    return peer << 4 | 8;
}

VERIFIED_ONCE int count_block(__u32 slot, __u32 call, int fd, __u64 asleep_ns)
{
    struct file *file = own_file_at(fd);
    struct block_key key = {slot, call, identity_of(file)};
    struct block *block = bpf_map_lookup_elem(&blocks, &key);
    if (block) {
        block->sleeps++;
        block->asleep_ns += asleep_ns;
        return 0;
    }
    /* If there is no room, it stays in the loop's total, and the report calls it other. */
    struct block first = {.sleeps = 1, .asleep_ns = asleep_ns};
    describe(file, fd, &first.object);
    bpf_map_update_elem(&blocks, &key, &first, BPF_NOEXIST);
    return 0;
}

static __always_inline void add_sleep(struct loop *loop, __u64 counter, __u64 asleep_ns)
{
    barrier_var(counter);
    if (counter >= LOOP_IDLE_NS && counter <= LOOP_STOPPED_NS)
        loop->counters[counter] += asleep_ns;
}

/* Run by the thread itself, after a sleep and before it leaves the call that slept. */
static __noinline void count_sleep(struct task_struct *task, struct thread_state *state,
                                   struct loop *loop, __u32 call)
{
    __u64 asleep_ns = time_between(uncounted_run_delay_ns(task, state), state->slept_ns);
    WRITE_ONCE(state->slept_ns, 0);
    enum loop_counter counter = sleep_counter_of(state);
    add_sleep(loop, counter, asleep_ns);
    if (counter != LOOP_BLOCKED_NS || !call)
        return;
    state->unsampled_block_ns += asleep_ns;
    if (state->loop.grade != GRADE_NONE)
        count_block(state->slot, call, state->sleeping_fd, asleep_ns);
}
