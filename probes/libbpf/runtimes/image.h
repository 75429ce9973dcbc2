/* What can be told from a sample alone, on either side. */
#pragma once

#include <stdbool.h>

#include "../shared_stacks.h"

enum {
    /* Go's stacks and those of coroutines have no known end. */
    UNKNOWN_STACK_BYTES = 32 << 10,
    LARGEST_STACK_BYTES = 16 << 20,
};

static inline bool is_same_image(const struct image *one, const struct image *other)
{
    return one->start_stack == other->start_stack && one->start_code == other->start_code &&
           one->end_code == other->end_code;
}

static inline __u64 stack_start_of(const struct sample *sample)
{
    return sample->registers[REGISTER_SP] - RED_ZONE_BYTES;
}

/* A thread's own data sits just above its stack, and a program's arguments above the first one. */
static inline __u64 stack_end_of(const struct sample *sample)
{
    __u64 sp = sample->registers[REGISTER_SP];
    if (sample->thread_pointer - sp < LARGEST_STACK_BYTES)
        return sample->thread_pointer;
    if (sample->image.start_stack - sp < LARGEST_STACK_BYTES)
        return sample->image.start_stack;
    return sp + UNKNOWN_STACK_BYTES;
}
