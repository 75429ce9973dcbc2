/* What could not be recorded, whether the kernel side found that or the loader. */
#pragma once

#include "loader/tracer.h"

void count_losses(enum loss loss, uint64_t count);
/* Those since the last time. */
void print_losses(const struct tracer *tracer);
/* At the start. What could not be followed stays lost, and is not forgotten. */
void forget_losses(const struct tracer *tracer);
