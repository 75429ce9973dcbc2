/* Finds each thread's event loop, and times its iterations from wait to wait. */
#pragma once

#include "cells.h"
#include "stalls.h"

enum {
    IORING_ENTER_GETEVENTS = 1,
    SIGIO = 29,
    SIGRTMIN = 32,
    SIGNALFD_SIGINFO_BYTES = 128,
    /* A futile iteration neither sleeps, nor moves data, nor lasts long enough to be computing. */
    FUTILE_BUSY_NS = 100000,
    /* Healthy loops have them too, but not this many in a row. */
    FUTILE_STREAK = 16,
};

struct wait {
    enum mechanism mechanism;
    int fd;
    bool may_sleep;
    __u32 scanned;
};

static __always_inline bool allows_sleep(__u64 timeout_address)
{
    __u64 timeout[2] = {1};
    if (timeout_address && bpf_probe_read_user(timeout, sizeof timeout, (void *)timeout_address))
        return true;
    return timeout[0] | timeout[1];
}

static __always_inline struct wait wait_of(struct pt_regs *regs, enum part part,
                                           const struct loop *loop)
{
    int first = argument(regs, 0);
    switch (part) {
    case PART_EPOLL_WAIT:
        return (struct wait){MECHANISM_EPOLL, first, (int)argument(regs, 3), 0};
    case PART_EPOLL_PWAIT2:
        return (struct wait){MECHANISM_EPOLL, first, allows_sleep(argument(regs, 3)), 0};
    case PART_POLL:
        return (struct wait){MECHANISM_POLL, -1, (int)argument(regs, 2), argument(regs, 1)};
    case PART_PPOLL:
        return (struct wait){MECHANISM_POLL, -1, allows_sleep(argument(regs, 2)),
                             argument(regs, 1)};
    case PART_SELECT:
        return (struct wait){MECHANISM_SELECT, -1, allows_sleep(argument(regs, 4)), first};
    case PART_URING_ENTER:
        if (argument(regs, 3) & IORING_ENTER_GETEVENTS)
            return (struct wait){MECHANISM_URING, first, (int)argument(regs, 2), 0};
        break;
    /* Only what these two return can make a loop of them: see start_signal_loop(). */
    case PART_SIGWAIT:
        if (loop->mechanism == MECHANISM_SIGNALS)
            return (struct wait){MECHANISM_SIGNALS, -1, allows_sleep(argument(regs, 2)), 0};
        break;
    default:
        if (loop->mechanism == MECHANISM_SIGNALFD && loop->fd == first)
            return (struct wait){MECHANISM_SIGNALFD, first, true, 0};
    }
    return (struct wait){MECHANISM_NONE, -1, false, 0};
}

/*
 * A thread may make several kinds of wait. The loop's is the one that may sleep, and among those
 * the most scalable: a resolver's poll inside an epoll loop is an ordinary call, and can stall it.
 */
static __always_inline __u8 rank_of(const struct wait *wait)
{
    /* Polling one descriptor is a blocking read with a timeout. */
    if (wait->fd < 0 && wait->mechanism != MECHANISM_SIGNALS && wait->scanned < 2)
        return 0;
    __u8 scalability = wait->mechanism >= MECHANISM_URING ? wait->mechanism : 1;
    return scalability + (wait->may_sleep ? MECHANISM_COUNT : 0);
}

static __always_inline bool belongs_to_loop(struct thread_state *state, struct loop *loop,
                                            const struct wait *wait)
{
    if (wait->mechanism == MECHANISM_NONE)
        return false;
    __u8 rank = rank_of(wait);
    if (rank > state->loop_rank) {
        state->loop_rank = rank;
        loop->fd = wait->fd;
        loop->mechanism = wait->mechanism;
        /* Until now we took the real waits for work. */
        state->iteration.busy_since_ns = 0;
    }
    return state->loop_rank && (rank == state->loop_rank || wait->mechanism == loop->mechanism);
}

static __always_inline void end_iteration(struct task_struct *task, struct thread_state *state,
                                          struct loop *loop, __u64 now_ns)
{
    __u64 since_ns = state->iteration.busy_since_ns, busy_ns = now_ns - since_ns;
    WRITE_ONCE(state->iteration.busy_since_ns, 0);
    barrier();
    loop->counters[LOOP_BUSY_NS] += busy_ns;
    loop->busy_buckets[bucket_of(busy_ns)]++;
    if (busy_ns > loop->busy_max_ns)
        loop->busy_max_ns = busy_ns;

    if (state->made_progress || busy_ns > FUTILE_BUSY_NS) {
        state->futile_streak = 0;
    } else if (++state->futile_streak > FUTILE_STREAK) {
        loop->counters[LOOP_FUTILE_ITERATIONS]++;
        loop->counters[LOOP_FUTILE_NS] += now_ns - state->last_wait_ns;
    }
    if (busy_ns >= STALL_NS) {
        loop->counters[LOOP_STALLS]++;
        send_stall(task, state, since_ns, now_ns, false);
    }
}

static __always_inline void begin_waiting(struct task_struct *task, struct thread_state *state,
                                          struct loop *loop, bool may_sleep)
{
    __u64 now_ns = state->entered_ns;
    if (is_busy(&state->iteration))
        end_iteration(task, state, loop, now_ns);
    state->made_progress = false;
    state->wait_may_sleep = may_sleep;
    state->last_wait_ns = state->waiting_since_ns = now_ns;
}

static __always_inline bool may_be_wait(enum part part)
{
    return part != PART_NONE && part <= PART_READ;
}

static __always_inline void enter_wait(struct task_struct *task, struct thread_state *state,
                                       struct pt_regs *regs, enum part part, bool asleep)
{
    struct loop *loop = loop_at(state->slot);
    if (!loop || state->slot == OTHER_THREADS)
        return;
    struct wait wait = wait_of(regs, part, loop);
    wait.may_sleep |= asleep; /* we cannot read another process's timeout */
    if (!belongs_to_loop(state, loop, &wait))
        return;
    loop->counters[LOOP_SCANNED] += wait.scanned;
    begin_waiting(task, state, loop, wait.may_sleep);
}

/* A thread that waits for SIGTERM is no loop. One that gets I/O signals, or reads them, is. */
static __always_inline void start_signal_loop(struct thread_state *state, enum mechanism mechanism,
                                              int fd)
{
    struct loop *loop = loop_at(state->slot);
    struct wait wait = {mechanism, fd, true, 0};
    if (loop && state->slot != OTHER_THREADS && rank_of(&wait) > state->loop_rank &&
        belongs_to_loop(state, loop, &wait))
        state->last_wait_ns = state->waiting_since_ns = state->entered_ns;
}

static __always_inline __u64 events_in(enum part part, long result)
{
    if (result <= 0 || part == PART_URING_ENTER)
        return 0;
    if (part == PART_READ)
        return (__u64)result / SIGNALFD_SIGINFO_BYTES;
    return part == PART_SIGWAIT ? 1 : result;
}

static __always_inline void leave_wait(struct task_struct *task, struct thread_state *state,
                                       enum part part, long result, __u64 now_ns)
{
    struct loop *loop = loop_at(state->slot);
    if (!loop)
        return;
    __u64 waited_ns = now_ns - state->waiting_since_ns;
    WRITE_ONCE(state->waiting_since_ns, 0);
    barrier();
    loop->counters[LOOP_WAIT_NS] += waited_ns;
    loop->counters[LOOP_ITERATIONS]++;
    loop->counters[LOOP_EVENTS] += events_in(part, result);
    if (part == PART_URING_ENTER) {
        state->made_progress |= result > 0; /* it submitted work */
    } else if (result == 0 || result == -EAGAIN) {
        loop->counters[LOOP_TIMED_OUT_WAKES] += state->wait_may_sleep;
        loop->counters[LOOP_EMPTY_WAKES] += !state->wait_may_sleep;
    }
    state->iteration = (struct iteration){
        .busy_since_ns = now_ns,
        .run_delay_before_ns = run_delay_ns_of(task),
    };
}

/* Counts an unfinished wait or iteration, when we will not see it end. */
static __always_inline void abandon_iteration(struct thread_state *state)
{
    struct loop *loop = loop_at(state->slot);
    __u64 now_ns = bpf_ktime_get_ns();
    __u64 busy_since_ns = state->iteration.busy_since_ns, waiting_ns = state->waiting_since_ns;
    state->iteration.busy_since_ns = state->waiting_since_ns = 0;
    barrier();
    if (loop && busy_since_ns)
        loop->counters[LOOP_BUSY_NS] += now_ns - busy_since_ns;
    if (loop && waiting_ns)
        loop->counters[LOOP_WAIT_NS] += now_ns - waiting_ns;
}
