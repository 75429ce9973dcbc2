#include "stacks/thinning.h"

#include <sys/param.h>

#include "support/clock.h"

static const double ROUND_S = 0.2, MOST_THINNING = 1 << 16;
/* Past this, the samples of stalls are thinned only if they themselves are many. */
static const double USUAL_STALL_THINNING = 4;

/* What is not spent is saved, so that a short recording, or a burst, keeps all its samples. */
static struct allowance {
    double per_s, most_saved, debt, spent;
} allowances[COSTS] = {
    [COST_ROUTINE_NS] = {.per_s = 0.025e9, .most_saved = 0.06e9},
    [COST_CPU_NS] = {.per_s = 0.03e9, .most_saved = 2e9},
    [COST_BYTES] = {.per_s = 4500, .most_saved = 2e6},
    [COST_STALL_SAMPLES] = {.per_s = 20, .most_saved = 400},
};

void spend(enum cost cost, uint64_t amount)
{
    allowances[cost].spent += amount;
}

/* How many times faster it was spent than it may be from now on. */
static double settle(struct allowance *allowance, double elapsed_s)
{
    double spent_per_s = allowance->spent / elapsed_s;
    allowance->debt = MAX(allowance->debt + allowance->spent - allowance->per_s * elapsed_s, 0);
    allowance->spent = 0;
    double spare_per_s = (allowance->most_saved - allowance->debt) / 5;
    return spent_per_s / MAX(allowance->per_s + spare_per_s, allowance->per_s / 4);
}

/* A change takes a round or two to show in the costs, so go only part of the way. */
static double adjusted(double thinning, double excess)
{
    return MIN(MAX(thinning * MIN((2 + excess) / 3, 4), 1), MOST_THINNING);
}

void set_thinning(volatile struct globals *globals)
{
    static uint64_t settled_ns;
    static double usual = 1, in_stalls = 1;
    uint64_t now_ns = monotonic_ns();
    settled_ns = settled_ns ?: now_ns;
    double elapsed_s = (double)(now_ns - settled_ns) / NS_PER_S, excess = 0;
    if (elapsed_s < ROUND_S)
        return;
    settled_ns = now_ns;
    for (int cost = 0; cost < COST_STALL_SAMPLES; cost++) {
        double own_excess = settle(&allowances[cost], elapsed_s);
        excess = MAX(excess, own_excess);
    }
    usual = adjusted(usual, excess);
    in_stalls = adjusted(in_stalls, settle(&allowances[COST_STALL_SAMPLES], elapsed_s));
    in_stalls = MIN(MAX(in_stalls, USUAL_STALL_THINNING), usual);
    globals->thinning = usual + 0.5;
    globals->stall_thinning = in_stalls + 0.5;
}
