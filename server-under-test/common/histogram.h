/* A log-linear histogram that any thread may add to while another reads it. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>

/* Values under 64 are exact. Above, each power of two has 32 buckets, up to 2^44. */
enum {
    HISTOGRAM_STEP_BITS = 5,
    HISTOGRAM_BUCKETS = 40 << HISTOGRAM_STEP_BITS,
};

typedef _Atomic uint64_t counter;

struct histogram {
    counter count;
    counter sum;
    counter buckets[HISTOGRAM_BUCKETS];
};

static inline void counter_add(counter *total, uint64_t amount)
{
    atomic_fetch_add_explicit(total, amount, memory_order_relaxed);
}

void histogram_add(struct histogram *histogram, uint64_t value);
void histogram_clear(struct histogram *histogram);
void histogram_merge(struct histogram *total, const struct histogram *part);
/* The middle of the bucket that holds this quantile. The histogram must not be empty. */
uint64_t histogram_quantile(const struct histogram *histogram, double fraction);
void histogram_print_json(const struct histogram *histogram, FILE *out);
