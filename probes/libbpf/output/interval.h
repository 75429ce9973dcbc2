#pragma once

#include "calls/snapshot.h"

/* Prints the time from `start_ns` to the snapshot as one line of the profile. */
void print_interval(const struct snapshot *snapshot, uint64_t start_ns, bool is_last);
