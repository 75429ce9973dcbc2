#pragma once

#include "targets/targets.h"

void print_header(const struct options *options, const struct targets *targets, uint64_t start_ns);
