/* Turns a stack's addresses into modules and offsets, which outlive the process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "shared_loops.h"

struct frame {
    char module[256]; /* empty for code made at run time */
    char build_id[41];
    uint64_t offset; /* in the module's file */
};

struct frames {
    struct frame items[MAX_FRAMES];
    unsigned count;
    bool cut; /* the stack went on, but not in a way that we could follow */
};

void frames_resolve(struct frames *frames, int pid, const struct stack *stack);
void print_frames(const struct frames *frames);
