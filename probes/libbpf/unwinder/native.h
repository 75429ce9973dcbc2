/* Has libdw unwind the copy of a stack. */
#pragma once

#include "unwinder/layouts.h"

enum {
    MAX_NATIVE_FRAMES = 384
};

struct native_frame {
    const struct mapping *mapping; /* NULL in a JIT's code */
    uint64_t pc;                   /* within the call, for any but the innermost */
    uint64_t sp, fp;
};

struct native_stack {
    struct native_frame frames[MAX_NATIVE_FRAMES];
    unsigned depth;
    bool is_whole;
};

void unwind(struct layout *layout, const struct sample *sample, struct native_stack *stack);
