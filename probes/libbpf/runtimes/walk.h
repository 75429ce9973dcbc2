/*
 * Walks a thread's Python or JavaScript frames, a step at a time. The kernel side does that for a
 * thread that runs, and the unwinder for one that is asleep.
 */
#pragma once

#include "image.h"

enum {
    MAX_WALK_STEPS = 640
};

struct walk {
    struct runtime runtime;
    __u64 thread, frame, cframe;
    __u32 scanned, links;
    __u64 words[2];
};

#if defined(__bpf__)
#define read_target(bytes, size, address) (bpf_probe_read_user(bytes, size, (void *)(address)) == 0)
#else
#include "runtimes/memory.h"
#endif

/* 0 if it cannot be read. */
static __always_inline __u64 word_at(struct walk *walk, __u64 address)
{
    return read_target(walk->words, sizeof *walk->words, address) ? *walk->words : 0;
}

/* NULL if there is no room. */
static __always_inline struct script_frame *new_frame(struct sample *sample)
{
    __u64 depth = sample->script_depth;
    if (depth >= MAX_SCRIPT_FRAMES) {
        sample->is_script_cut = true;
        return 0;
    }
    sample->script_depth = depth + 1;
    return &sample->script[depth];
}
