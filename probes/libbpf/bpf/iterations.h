/* Times a loop's iterations, from wait to wait. */
#pragma once

#include "cells.h"
#include "sleeps.h"

enum {
    SIGNALFD_SIGINFO_BYTES = 128,
    /* A futile iteration neither sleeps, nor moves data, nor lasts long enough to be computing. */
    FUTILE_BUSY_NS = 100000,
    /* Healthy loops have them too, but not this many in a row. */
    FUTILE_STREAK = 16,
    /* A shared poller is often left for a moment, and to see what is ready then costs too much. */
    NOTABLE_ABSENCE_NS = 1000000,
};

static __always_inline void begin_iteration(struct task_struct *task, struct thread_state *state,
                                            struct loop *loop, __u64 now_ns)
{
    state->iteration = (struct iteration){
        .busy_since_ns = now_ns,
        .run_delay_before_ns = run_delay_ns_of(task),
    };
    loop->busy_since_ns = now_ns;
}

static __always_inline void drop_iteration(struct thread_state *state, struct loop *loop)
{
    WRITE_ONCE(state->iteration.busy_since_ns, 0);
    loop->busy_since_ns = 0;
    barrier();
}

static __always_inline void end_iteration(struct task_struct *task, struct thread_state *state,
                                          struct loop *loop, __u64 now_ns)
{
    __u64 since_ns = state->iteration.busy_since_ns, busy_ns = now_ns - since_ns;
    drop_iteration(state, loop);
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
    if (busy_ns >= settings.stall_ns) {
        loop->counters[LOOP_STALLS]++;
        send_stall(task, state, since_ns, now_ns, ENDING_WAIT);
    }
}

/* Since when a client has been ready while no thread was in the wait, or 0. */
static __always_inline __u64 unattended_since_ns(const struct thread_state *state,
                                                 __u64 attended_ns, __u64 now_ns)
{
    if (time_between(attended_ns, now_ns) < NOTABLE_ABSENCE_NS || !attended_ns ||
        state->loop.mechanism != MECHANISM_EPOLL || has_sleeper(state->loop.file))
        return 0;
    __u64 ready_ns = ready_since_ns(state->loop.file);
    return ready_ns ? greatest(ready_ns, attended_ns) : 0;
}

static __noinline void attend(struct thread_state *state, struct loop *loop, __u64 now_ns)
{
    struct poller *poller = poller_at(state->loop.file);
    struct thread_slot *slot = slot_at(state->slot);
    if (!poller || !slot)
        return;
    __u64 since_ns = unattended_since_ns(state, READ_ONCE(poller->attended_ns), now_ns);
    poller->attended_ns = now_ns;
    if (since_ns) {
        loop->counters[LOOP_UNATTENDED_NS] += time_between(since_ns, now_ns);
        note_lateness(slot, since_ns, now_ns);
    }
}

/* Under a light load one thread of a pool does all the waiting, until it is held up. */
static __noinline void attend_alone(struct thread_state *state, struct loop *loop, __u64 left_ns,
                                    __u64 now_ns)
{
    __u64 since_ns = unattended_since_ns(state, left_ns, now_ns);
    if (since_ns)
        loop->counters[LOOP_UNATTENDED_NS] += time_between(since_ns, now_ns);
}

static __always_inline void begin_waiting(struct task_struct *task, struct thread_state *state,
                                          struct loop *loop, bool may_sleep)
{
    __u64 now_ns = state->entered_ns, left_ns = state->iteration.busy_since_ns;
    if (is_busy(&state->iteration))
        end_iteration(task, state, loop, now_ns);
    state->made_progress = false;
    state->wait_may_sleep = may_sleep;
    state->loop.may_sleep |= may_sleep;
    state->last_wait_ns = state->waiting_since_ns = now_ns;
    if (state->loop.mechanism == MECHANISM_URING)
        state->iteration.off_cpu_ns = 0;
    if (state->loop.is_shared)
        attend(state, loop, now_ns);
    else if (now_ns - left_ns >= NOTABLE_ABSENCE_NS)
        attend_alone(state, loop, left_ns, now_ns);
}

static __always_inline __u64 events_in(enum part part, long result)
{
    if (result <= 0 || part == PART_URING_ENTER)
        return 0;
    if (part == PART_READ)
        return (__u64)result / SIGNALFD_SIGINFO_BYTES;
    return part == PART_SIGWAIT ? 1 : result;
}

/* A ring does the loop's I/O inside the call, so only the time off a CPU there is waiting. */
static __always_inline __u64 waited_ns_of(const struct thread_state *state, __u64 in_call_ns,
                                          __u64 now_ns)
{
    if (state->loop.mechanism != MECHANISM_URING)
        return in_call_ns;
    __u64 off_since_ns = READ_ONCE(state->off_since_ns);
    return least(in_call_ns, state->iteration.off_cpu_ns +
                                 (off_since_ns ? time_between(off_since_ns, now_ns) : 0));
}

static __always_inline void end_waiting(struct thread_state *state, struct loop *loop, __u64 now_ns)
{
    __u64 in_call_ns = now_ns - state->waiting_since_ns;
    __u64 waited_ns = waited_ns_of(state, in_call_ns, now_ns);
    WRITE_ONCE(state->waiting_since_ns, 0);
    barrier();
    loop->counters[LOOP_WAIT_NS] += waited_ns;
    loop->counters[LOOP_BUSY_NS] += in_call_ns - waited_ns;
}

static __always_inline void leave_wait(struct task_struct *task, struct thread_state *state,
                                       struct loop *loop, enum part part, long result, __u64 now_ns)
{
    end_waiting(state, loop, now_ns);
    loop->counters[LOOP_SLEEPABLE_WAITS] += state->wait_may_sleep;
    loop->counters[LOOP_ZERO_TIMEOUTS] += !state->wait_may_sleep;
    loop->counters[LOOP_EVENTS] += events_in(part, result);
    if (part == PART_URING_ENTER) {
        state->made_progress |= result > 0; /* it submitted work */
    } else if (result == 0 || result == -EAGAIN) {
        loop->counters[LOOP_TIMED_OUT_WAKES] += state->wait_may_sleep;
        loop->counters[LOOP_EMPTY_WAKES] += !state->wait_may_sleep;
    }
    begin_iteration(task, state, loop, now_ns);
    struct poller *poller = state->loop.is_shared ? poller_at(state->loop.file) : 0;
    if (poller) {
        poller->attended_ns = now_ns;
        poller->holder = state->slot;
    }
}

/* A thread of a shared loop is going to sleep on a futex, which most likely ends its stint. */
static __always_inline void park(struct task_struct *task, struct thread_state *state,
                                 struct loop *loop)
{
    if (!is_busy(&state->iteration))
        return;
    __u64 since_ns = state->iteration.busy_since_ns, now_ns = state->entered_ns;
    if (time_between(since_ns, now_ns) >= settings.stall_ns)
        send_stall(task, state, since_ns, now_ns, ENDING_WAIT);
    loop->counters[LOOP_BUSY_NS] += time_between(since_ns, now_ns);
    drop_iteration(state, loop);
    if (holds_poller(state)) {
        begin_iteration(task, state, loop, now_ns);
        state->iteration.may_be_parked = true;
    }
}

/* The futex has returned. */
static __always_inline void unpark(struct task_struct *task, struct thread_state *state,
                                   struct loop *loop, __u64 now_ns)
{
    __u64 since_ns = state->iteration.busy_since_ns;
    if (since_ns && !state->iteration.may_be_parked)
        return;
    if (since_ns) {
        loop->counters[LOOP_BUSY_NS] += now_ns - since_ns;
        if (now_ns - since_ns >= settings.stall_ns)
            send_stall(task, state, since_ns, now_ns, ENDING_WAIT);
    }
    begin_iteration(task, state, loop, now_ns);
}

/* Counts an unfinished wait or iteration, when we will not see it end. */
static __noinline void abandon_iteration(struct task_struct *task, struct thread_state *state)
{
    struct loop *loop = loop_at(state->slot);
    __u64 now_ns = bpf_ktime_get_ns(), busy_since_ns = state->iteration.busy_since_ns;
    if (!loop || !has_loop(state))
        return;
    drop_iteration(state, loop);
    if (busy_since_ns)
        loop->counters[LOOP_BUSY_NS] += now_ns - busy_since_ns;
    if (state->waiting_since_ns)
        end_waiting(state, loop, now_ns);
    add_sleep(loop, state->sleep_counter, uncounted_sleep_ns(task, state, now_ns));
    loop->counters[LOOP_RUN_DELAY_NS] += uncounted_run_delay_ns(task, state);
    state->slept_ns = state->off_since_ns = state->run_delay_seen_ns = 0;
}

/*
 * The thread is dying, or closing its wait object. A long last iteration is usually the server
 * shutting down, and is a stall only if that cut a client off.
 */
static __noinline void end_loop(struct task_struct *task, struct thread_state *state)
{
    __u64 since_ns = state->iteration.busy_since_ns, now_ns = bpf_ktime_get_ns();
    bool was_killed = task->flags & PF_SIGNALED && !state->iteration.may_be_parked;
    if (since_ns && now_ns - since_ns >= settings.stall_ns && (state->owed_replies || was_killed))
        send_stall(task, state, since_ns, now_ns, ENDING_DEATH);
    abandon_iteration(task, state);
    state->loop.mechanism = MECHANISM_NONE;
}
