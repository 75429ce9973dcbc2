/* CPython's frames, which are on the heap. */
#pragma once

#include "walk.h"

enum {
    PYTHON_NEXT_THREAD = 8,
    /* From 3.12, each run of the interpreter begins with such a frame, on the native stack. */
    PYTHON_LEAST_ENTRY_OWNER = 3,
    PYTHON_REFERENCE_TAGS = 7,
    /* A thread's id is the address of its own data, as near as this to its thread pointer. */
    THREAD_DATA_BYTES = 4096,
};

static __always_inline __u64 python_check(struct walk *walk, __u64 code)
{
    const struct python_layout *layout = &walk->runtime.python;
    __u64 first_line = (__u32)word_at(walk, code + layout->code_first_line);
    return word_at(walk, code + layout->code_name) ^ first_line << 44;
}

static __always_inline void begin_python(struct walk *walk)
{
    __u64 interpreter = word_at(walk, walk->runtime.python_interpreter);
    walk->thread = interpreter ? word_at(walk, interpreter + walk->runtime.python.first_thread) : 0;
    walk->frame = walk->cframe = 0;
}

static __always_inline void try_python_thread(struct walk *walk, const struct sample *sample)
{
    const struct python_layout *layout = &walk->runtime.python;
    __u64 thread = walk->thread;
    if (sample->thread_pointer - word_at(walk, thread + layout->thread_id) >= THREAD_DATA_BYTES) {
        walk->thread = word_at(walk, thread + PYTHON_NEXT_THREAD);
        return;
    }
    walk->thread = 0;
    if (layout->thread_cframe)
        walk->cframe = word_at(walk, thread + layout->thread_cframe);
    walk->frame = word_at(walk, layout->thread_frame ? thread + layout->thread_frame
                                                     : walk->cframe + layout->cframe_frame);
}

/* False once there is no more. */
static __always_inline bool step_python(struct walk *walk, struct sample *sample)
{
    const struct python_layout *layout = &walk->runtime.python;
    if (walk->thread) {
        try_python_thread(walk, sample);
        return true;
    }
    __u64 frame = walk->frame;
    if (!frame)
        return false;
    walk->frame = word_at(walk, frame + layout->frame_previous);
    if (layout->frame_owner &&
        (__u8)word_at(walk, frame + layout->frame_owner) >= PYTHON_LEAST_ENTRY_OWNER) {
        __u64 last = sample->script_depth - 1;
        if (last < MAX_SCRIPT_FRAMES && !sample->script[last].anchor)
            sample->script[last].anchor = frame;
        return true;
    }
    struct script_frame *found = new_frame(sample);
    if (!found)
        return false;
    found->function = word_at(walk, frame + layout->frame_code) & ~(__u64)PYTHON_REFERENCE_TAGS;
    found->check = python_check(walk, found->function);
    found->position = word_at(walk, frame + layout->frame_position);
    found->anchor = 0;
    if (!layout->frame_owner &&
        (!layout->frame_is_entry || (__u8)word_at(walk, frame + layout->frame_is_entry))) {
        found->anchor = walk->cframe;
        walk->cframe = word_at(walk, walk->cframe + layout->cframe_previous);
    }
    return true;
}
