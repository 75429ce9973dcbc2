#pragma once

#include "loader/tracer.h"
#include "targets/targets.h"

void print_header(const struct tracer *tracer, const struct targets *targets, uint64_t start_ns);
