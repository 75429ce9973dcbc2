/*
 * A thread of a shared loop may be away for long and harm nobody, since the others carry on. Its
 * stint is a stall only if clients of its process were kept waiting meanwhile.
 */
#pragma once

#include "loader/tracer.h"

bool kept_clients_waiting(const struct tracer *tracer, const struct stall *stint);
uint64_t overlap_ns(const struct stall *stint, uint64_t since_ns, uint64_t until_ns);
