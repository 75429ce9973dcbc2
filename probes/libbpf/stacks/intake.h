/* Takes in what the unwinder tells. None of it is trusted, and none of it is waited for long. */
#pragma once

#include "loader/tracer.h"
#include "support/stops.h"

void intake_start(struct tracer *tracer);
/* As stops_wait(), with no input. */
enum wake intake_until(uint64_t until_ns);
/* Waits, for a while, until the samples taken so far have come. False if they have not. */
bool intake_catch_up(bool is_last);
