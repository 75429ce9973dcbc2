/* Every system call made while serving goes through COUNTED. */
#pragma once

#include "common/clock.h"
#include "server/options.h"
#include "server/stats.h"

/* Evaluates an expression that makes exactly one system call. errno is left as the call set it. */
#define COUNTED(call, expression)                                                                  \
    __extension__({                                                                                \
        struct call_start start_ = call_begin(call);                                               \
        __typeof__(expression) result_ = (expression);                                             \
        call_end(call, start_);                                                                    \
        result_;                                                                                   \
    })

struct call_start {
    uint64_t ns;
    uint32_t switches;
};

/* A word that the kernel changes whenever this thread gets a CPU back, or NULL. */
extern _Thread_local const volatile uint32_t *thread_switches;

/* What timing nothing reads as: each timed call includes this much. */
extern double clock_cost_ns;

void measure_clock_cost(void);
void watch_thread_switches(void);

static inline struct call_start call_begin(enum call call)
{
    struct call_start start = {0};
    counter_add(&thread_stats->calls[call], 1);
    if (options.self_timing) {
        start.switches = thread_switches ? *thread_switches : 0;
        start.ns = now_ns();
    }
    return start;
}

static inline void call_end(enum call call, struct call_start start)
{
    if (!options.self_timing)
        return;
    uint64_t elapsed_ns = now_ns() - start.ns;
    enum sleep_state state = SLEEP_UNKNOWN;
    if (thread_switches)
        state = *thread_switches == start.switches ? STAYED_AWAKE : SLEPT;
    histogram_add(&thread_stats->call_ns[call][state], elapsed_ns);
}
