/* Finds a thread's cell for a call, and counts in it. */
#pragma once

#include "maps.h"

/* A cell this busy gets a histogram to itself, so that CPUs do not fight over a cache line. */
enum {
    OWN_HISTOGRAM_AT_CALLS = 4096
};

static __always_inline bool is_shared(__u32 cell_index)
{
    return cell_index < MAX_CALLS;
}

/* Calls get dense indexes in order of first use. The hash map decides between racing threads. */
static __noinline __u32 index_call(int number, __u32 abi)
{
    struct call_id id = {number, abi};
    __u32 *known = bpf_map_lookup_elem(&call_indexes, &id);
    if (!known) {
        __u32 call = take_index(0, &globals.calls_used, 1, MAX_CALLS);
        if (!call)
            return 0;
        barrier_var(call);
        globals.calls[call % MAX_CALLS] = id;
        bpf_map_update_elem(&call_indexes, &id, &call, BPF_NOEXIST);
        known = bpf_map_lookup_elem(&call_indexes, &id);
        if (!known)
            return 0;
    }
    return *known;
}

static __noinline __u32 open_cell(__u32 slot, __u32 call, int number, __u32 abi)
{
    __u32 index = 0;
    if (slot != OTHER_THREADS)
        index = take_index(&free_cells, &globals.cells_used, MAX_CALLS, MAX_CELLS);
    if (!index) {
        index = call;
        slot = OTHER_THREADS;
    }
    struct cell *cell = cell_at(index);
    if (!cell)
        return 0;
    if ((__u32)number < MAX_NUMBER) {
        barrier_var(number);
        cell->traits = settings.traits[abi & 1][number & (MAX_NUMBER - 1)];
    }
    cell->thread = slot;
    cell->histogram = call;
    fence();
    cell->call = call;
    return index;
}

/* 0 only if the target has made more kinds of call than we have room for. */
static __always_inline __u32 cell_index_for(struct task_struct *task, struct thread_state *state,
                                            int number)
{
    __u32 abi = in_compat_call(task) ? ABI_COMPAT : ABI_NATIVE;
    __u64 position = (__u32)number;
    __u8 call;
    barrier_var(position);
    if (abi == ABI_NATIVE && position < MAX_NUMBER) {
        __u8 *cached = &globals.call_of_number[position];
        call = *cached;
        if (!call)
            *cached = call = index_call(number, abi);
    } else {
        call = index_call(number, abi);
    }
    if (!call)
        return 0;
    __u16 *index = &state->cell_of_call[call];
    if (!*index)
        *index = open_cell(state->slot, call, number, abi);
    return *index;
}

/* Free of branches, which would be mispredicted and would multiply the verifier's work. */
VERIFIED_ONCE long log2_of(__u64 rest)
{
    __u64 shift = 0;
#pragma unroll
    for (int step = 5; step >= 0; step--) {
        __u64 excess = ((1ULL << (1 << step)) - 1) - rest;
        barrier_var(excess);
        __u64 bits = excess >> 63 << step;
        rest >>= bits;
        shift += bits;
    }
    return shift;
}

/* The next reading of the clock waits for all that went before, so a brief call has a table. */
static __always_inline __u64 bucket_of(__u64 ns)
{
    __u64 rest = ns >> HISTOGRAM_BITS;
    barrier_var(rest);
    __u64 shift = rest < KNOWN_LOGS ? settings.logs[rest] : (__u64)log2_of(rest);
    __u64 bucket = (shift << HISTOGRAM_BITS) + (ns >> shift);
    barrier_var(bucket);
    return bucket < HISTOGRAM_BUCKETS ? bucket : HISTOGRAM_BUCKETS - 1;
}

static __always_inline void count_in_histogram(__u32 index, __u64 ns)
{
    struct histogram *histogram = bpf_map_lookup_elem(&histograms, &index);
    if (histogram)
        add(index < MAX_CALLS, &histogram->buckets[bucket_of(ns)], 1);
}

static __noinline void give_own_histogram(struct cell *cell)
{
    __u32 index = take_index(0, &globals.histograms_used, MAX_CALLS, MAX_HISTOGRAMS);
    struct histogram *histogram = bpf_map_lookup_elem(&histograms, &index);
    if (index && histogram) {
        histogram->call = cell->call;
        cell->histogram = index;
    }
}

static __always_inline void raise_max(__u64 *max_ns, __u64 ns)
{
    /* If we displace another thread's greater value, put that one back. */
    for (int attempt = 0; attempt < 3 && ns > READ_ONCE(*max_ns); attempt++)
        ns = __sync_lock_test_and_set(max_ns, ns);
}

static __always_inline void count_duration(bool shared, struct cell *cell, __u64 wall_ns)
{
    add(shared, &cell->timed, 1);
    raise_max(&cell->max_ns, wall_ns);
    count_in_histogram(cell->histogram, wall_ns);
    if (cell->timed == OWN_HISTOGRAM_AT_CALLS && !shared)
        give_own_histogram(cell);
}

static __noinline void count_rare_error(__u32 cell_index, __u32 code)
{
    struct error_key key = {cell_index, code};
    __u64 *count = bpf_map_lookup_elem(&errors, &key);
    if (!count) {
        __u64 zero = 0;
        bpf_map_update_elem(&errors, &key, &zero, BPF_NOEXIST);
        count = bpf_map_lookup_elem(&errors, &key);
    }
    if (count)
        __sync_fetch_and_add(count, 1);
    else
        count_loss(LOSS_ERRORS);
}

static __always_inline void count_result(__u32 index, struct cell *cell, long result)
{
    if (result >= 0) {
        if (cell->traits & TRAIT_RETURNS_BYTES)
            add(is_shared(index), &cell->bytes, result);
    } else if (result >= -MAX_ERRNO && !(cell->traits & TRAIT_NEVER_FAILS)) {
        if (result == -EAGAIN)
            add(is_shared(index), &cell->eagain, 1);
        else
            count_rare_error(index, -result);
    }
}
