/* What the probe does between two snapshots. */
#pragma once

#include "loader/tracer.h"

/* Returns why the recording must end, or NULL at `deadline_ns`. */
const char *watch_until(uint64_t deadline_ns, const struct options *options, struct tracer *tracer);
