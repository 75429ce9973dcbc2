/* Holds the samples to their share of a core and of the profile, however many threads run. */
#pragma once

#include <stdint.h>

#include "shared.h"

enum cost {
    COST_ROUTINE_NS,
    COST_CPU_NS,
    COST_BYTES,
    COST_STALL_SAMPLES,
    COSTS,
};

void spend(enum cost cost, uint64_t amount);
/* Sets one sample in how many is taken from now on. Call it often. */
void set_thinning(volatile struct globals *globals);
