/* Copies the stack of a thread that is asleep, which the kernel side cannot do. */
#pragma once

#include "unwinder/processes.h"

/* The sample with its stack, good until the next call. NULL if the thread has run since. */
const struct sample *with_sleeping_stack(const struct process *process,
                                         const struct sample *sample);

/* Adds the weight of the same sleep's earlier samples, if their stacks could not be read. */
struct occasion with_missed_weight(struct occasion occasion);
