/* Holds a recurring job, whose cost grows with the target or the host, to a share of a core. */
#pragma once

#include <stdbool.h>

#include "support/clock.h"

struct pace {
    unsigned rest_per_work; /* 200 allows 0.5% of a core */
    uint64_t began_cpu_ns, next_ns;
};

static inline uint64_t thread_cpu_ns(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * NS_PER_S + used.tv_nsec;
}

/* False if it is too soon. Otherwise do the job, and call pace_end(). */
static inline bool pace_begin(struct pace *pace)
{
    if (monotonic_ns() < pace->next_ns)
        return false;
    pace->began_cpu_ns = thread_cpu_ns();
    return true;
}

static inline void pace_end(struct pace *pace)
{
    pace->next_ns = monotonic_ns() + (thread_cpu_ns() - pace->began_cpu_ns) * pace->rest_per_work;
}
