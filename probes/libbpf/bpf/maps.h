/* The probe's state. Its size does not depend on the number of CPUs. */
#pragma once

#include "../shared_loops.h"
#include "kernel.h"

/* From a wait's return to the next wait's entry. */
struct iteration {
    __u64 busy_since_ns; /* 0 during the wait */
    __u64 run_delay_before_ns;
    __u64 off_cpu_ns;
    __u64 next_sample_ns; /* 0 until the stack has been sampled */
    __u64 longest_call_ns;
    __u32 transfers;
    __u32 replying_on; /* one more than the socket of the last send, until a receive */
    __u16 longest_call;
    bool has_accepted;
};

/* Private to one traced thread. Having one is what makes a thread traced. */
struct thread_state {
    __u32 cell;           /* the call that it is in, or 0 */
    bool inherited;       /* the call began before we looked */
    bool in_step;         /* we see every entry that it makes */
    bool newborn;         /* its next return is from the clone that made it */
    __u64 entered_ns;     /* when the call began */
    __u64 running_ns;     /* when the call last got a CPU; 0 while it has none */
    __u64 switched_in_ns; /* when the thread last got a CPU; 0 if we did not see it */
    __u32 woke_in_cell;   /* the call that it was in when it last got a CPU */
    __u32 suspended_cell; /* the call that restart_syscall would resume */

    struct iteration iteration;
    __u64 waiting_since_ns; /* 0 outside the loop's wait */
    __u64 last_wait_ns;     /* when that was last entered */
    __u64 off_since_ns;     /* 0 while on a CPU */
    __u64 run_delay_seen_ns;
    __u64 walked_ns; /* when its stack was last taken on going to sleep */
    __u32 futile_streak;
    __s32 sleeping_fd;
    bool wait_may_sleep;
    bool made_progress; /* it has slept or moved data since it entered the wait */
    bool went_to_sleep; /* at its last switch-out, rather than being preempted */

    /* From here on, it holds while calls are not traced too. */
    __u16 slot;
    bool exited;
    __u8 loop_rank; /* 0 unless it drives a loop: see rank_of() */
    __u32 claimed;  /* a fork and the seeding may both find a new thread */
    __u32 in_census;
    __u64 settled_ns; /* how much of the kernel's charge is in the slot */
    __u16 cell_of_call[MAX_CALLS];
};

const volatile struct settings settings;
struct globals globals; /* the only variable: the loader maps it from the start of .bss */

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct thread_state);
} states SEC(".maps");

#define MAPPED_ARRAY(element, count)                                                               \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_ARRAY);                                                          \
        __uint(map_flags, BPF_F_MMAPABLE);                                                         \
        __uint(max_entries, count);                                                                \
        __type(key, __u32);                                                                        \
        __type(value, element);                                                                    \
    }

MAPPED_ARRAY(struct thread_slot, MAX_THREADS) threads SEC(".maps");
MAPPED_ARRAY(struct cell, MAX_CELLS) cells SEC(".maps");
MAPPED_ARRAY(struct histogram, MAX_HISTOGRAMS) histograms SEC(".maps");
MAPPED_ARRAY(struct loop, MAX_THREADS) loops SEC(".maps");
MAPPED_ARRAY(struct accept_waits, 1) no_accept_waits SEC(".maps"); /* zeros too many for a stack */

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, MAX_LISTENERS);
    __type(key, __u64); /* the listener's inode */
    __type(value, struct accept_waits);
} accept_waits SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 1 << 20);
} stalls SEC(".maps");

/* The loader hands back what dead threads held, once it has printed it. */
#define FREE_LIST(count)                                                                           \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_QUEUE);                                                          \
        __uint(max_entries, count);                                                                \
        __type(value, __u32);                                                                      \
    }

FREE_LIST(MAX_THREADS) free_threads SEC(".maps");
FREE_LIST(MAX_CELLS) free_cells SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, MAX_TARGETS);
    __type(key, __u32);
    __type(value, __u8);
} targets SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, MAX_CALLS);
    __type(key, struct call_id);
    __type(value, __u32);
} call_indexes SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, MAX_ERROR_KINDS);
    __type(key, struct error_key);
    __type(value, __u64);
} errors SEC(".maps");

/* The process's id, unlike the thread's, is the same after an exec from a thread. */
static __always_inline __u32 *census_of(struct task_struct *task)
{
    return &globals.census[task->tgid & (CENSUS_BUCKETS - 1)];
}

static __always_inline void join_census(struct task_struct *task, struct thread_state *state)
{
    __sync_fetch_and_add(census_of(task), 1);
    state->in_census = true;
}

/* A count that is too high costs only time. One that is too low would hide a process. */
static __always_inline void leave_census(struct task_struct *task, struct thread_state *state)
{
    if (__sync_lock_test_and_set(&state->in_census, false))
        __sync_fetch_and_add(census_of(task), -1);
}

static __always_inline struct thread_state *state_of(struct task_struct *task)
{
    return *census_of(task) ? bpf_task_storage_get(&states, task, 0, 0) : 0;
}

static __always_inline struct cell *cell_at(__u32 index)
{
    return bpf_map_lookup_elem(&cells, &index);
}

static __always_inline struct thread_slot *slot_at(__u32 index)
{
    return bpf_map_lookup_elem(&threads, &index);
}

static __always_inline struct loop *loop_at(__u32 index)
{
    return bpf_map_lookup_elem(&loops, &index);
}

static __always_inline enum part part_of(const struct cell *cell)
{
    return cell->traits >> PART_SHIFT;
}

static __always_inline void count_loss(enum loss loss)
{
    __sync_fetch_and_add(&globals.lost[loss], 1);
}

/* barrier() binds only the compiler. An exchange binds arm64 too, but is too dear for each call. */
static __always_inline void fence(void)
{
    __u64 unused = 0;
    __sync_lock_test_and_set(&unused, 1);
}

/* A thread is the only writer of its own counters, and spares itself the locked instruction. */
static __always_inline void add(bool shared, __u64 *counter, __u64 amount)
{
    if (shared)
        __sync_fetch_and_add(counter, amount);
    else
        *counter += amount;
}

/* A recycled index, else one in [first, limit) that was never used, else 0. */
static __always_inline __u32 take_index(void *free_list, __u64 *used, __u32 first, __u32 limit)
{
    __u32 recycled;
    if (free_list && bpf_map_pop_elem(free_list, &recycled) == 0)
        return recycled;
    __u64 fresh = first + __sync_fetch_and_add(used, 1);
    return fresh < limit ? fresh : 0;
}
