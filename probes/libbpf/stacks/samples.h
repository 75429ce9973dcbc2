/* Keeps the interval's samples, and the latest for the sake of stalls. */
#pragma once

#include "calls/snapshot.h"
#include "shared_stacks.h"
#include "stacks/table.h"

void keep_sample(const struct occasion *occasion, struct stack_ids ids);
/* Those since the last time. */
void print_samples(const struct snapshot *snapshot);
void print_samples_of(const struct stall *stall);
