/* Tells a thread's native frames, with its Python or JavaScript frames in their places. */
#pragma once

#include "unwinder/native.h"
#include "unwinder/processes.h"

void tell_user_frames(struct process *process, const struct sample *sample,
                      const struct native_stack *stack);
