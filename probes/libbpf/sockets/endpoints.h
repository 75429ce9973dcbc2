/* Prints the requests at each listener, the exchanges with each peer, and lost datagrams. */
#pragma once

#include "loader/tracer.h"

/* Reads what is new since the last time. */
void endpoints_read(const struct tracer *tracer);
void print_endpoints(const struct tracer *tracer);

void endpoints_clear_states(const struct tracer *tracer);
void print_endpoint_states(const struct tracer *tracer);
