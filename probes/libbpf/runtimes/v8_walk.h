/* V8's frames, which are on the native stack and linked by frame pointers. */
#pragma once

#include "walk.h"

enum {
    V8_OBJECT_TAG = 1,
    V8_TAG_MASK = 7,
    /* Below the frame pointer: the function, and then its context or else a number. */
    V8_FRAME_FUNCTION = 16,
    V8_LARGEST_FRAME_BYTES = 128 << 10,
    V8_SCANNED_BYTES = 2048,
    V8_CONVINCING_LINKS = 5,
};

static inline bool is_v8_object(__u64 word)
{
    return (word & V8_TAG_MASK) == V8_OBJECT_TAG;
}

static __always_inline __u64 v8_field(struct walk *walk, __u64 object, __u64 offset)
{
    return word_at(walk, object - V8_OBJECT_TAG + offset);
}

static __always_inline __u64 v8_check(struct walk *walk, __u64 shared)
{
    __u64 name = v8_field(walk, shared, walk->runtime.v8.shared_name);
    return name ^ v8_field(walk, shared, walk->runtime.v8.shared_script) << 16;
}

static inline bool is_link(__u64 frame, __u64 caller)
{
    return caller > frame && caller - frame < V8_LARGEST_FRAME_BYTES && !(caller & V8_TAG_MASK);
}

static __always_inline void begin_v8(struct walk *walk, const struct sample *sample)
{
    __u64 fp = sample->registers[REGISTER_FP], sp = sample->registers[REGISTER_SP];
    walk->frame = is_link(sp - 1, fp) && is_link(fp, word_at(walk, fp)) ? fp : 0;
    walk->scanned = walk->links = 0;
}

/*
 * libc uses the frame pointer for other things, so look for where Node's last frame saved it. A
 * wrong guess does no harm: the unwinder keeps only the frames that it too has found.
 */
static __always_inline bool scan_for_v8(struct walk *walk, const struct sample *sample)
{
    const struct v8_layout *layout = &walk->runtime.v8;
    __u64 slot = sample->registers[REGISTER_SP] + walk->scanned;
    walk->scanned += sizeof slot;
    walk->links = 0;
    if (walk->scanned > V8_SCANNED_BYTES || !read_target(walk->words, sizeof walk->words, slot))
        return false;
    if (is_link(slot, walk->words[0]) && walk->words[1] >= layout->text_start &&
        walk->words[1] < layout->text_end)
        walk->frame = slot;
    return true;
}

/* False once there is no more. */
static __always_inline bool step_v8(struct walk *walk, struct sample *sample)
{
    __u64 frame = walk->frame;
    if (!frame)
        return walk->links < V8_CONVINCING_LINKS && scan_for_v8(walk, sample);
    walk->links++;
    __u64 caller = word_at(walk, frame);
    walk->frame = is_link(frame, caller) ? caller : 0;
    if (!read_target(walk->words, sizeof walk->words, frame - V8_FRAME_FUNCTION) ||
        !is_v8_object(walk->words[0]) || !is_v8_object(walk->words[1]))
        return true;
    __u64 shared = v8_field(walk, walk->words[0], walk->runtime.v8.function_shared);
    if (!is_v8_object(shared))
        return true;
    struct script_frame *found = new_frame(sample);
    if (!found)
        return false;
    found->function = shared;
    found->check = v8_check(walk, shared);
    found->position = 0;
    found->anchor = frame;
    return true;
}
