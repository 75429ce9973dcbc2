/* The loader's side of bpf/cgroups.h. */
#pragma once

#include "loader/tracer.h"

/* Adds the cgroup's programs to those that will be loaded. */
void following_prepare(const struct tracer *tracer);

/* From now on, the traced threads are those in the cgroup at this path. Exits on failure. */
void following_start(const struct tracer *tracer, const struct cgroup *cgroup);

/* Ends the thread that following_start() began, which uses the tracer's descriptors. */
void following_stop(void);
