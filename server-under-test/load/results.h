/* What a run measured. */
#pragma once

#include "common/histogram.h"

enum outcome {
    OUTCOME_REPLY,
    OUTCOME_TIMEOUT,
    OUTCOME_REFUSED,
    OUTCOME_RESET,
    OUTCOME_STATUS,
    OUTCOME_MALFORMED,
    OUTCOME_NO_DESCRIPTOR,
    OUTCOME_NO_PORT,
    OUTCOME_OTHER,
    OUTCOME_KINDS,
};

struct results {
    /* Of the requests that were due after the warm-up, whenever they ended. */
    uint64_t requests;
    uint64_t outcomes[OUTCOME_KINDS];
    uint64_t connections, body_bytes, max_latency_ns;
    struct histogram latency_ns, start_lag_ns;
    /* Of the measured period, whenever the requests began. */
    uint64_t duration_ns, cpu_ns, replies_in_period;
    long idle_open, idle_closed;
};

extern struct results results;

enum outcome outcome_of_error(int error);
void results_print_json(FILE *out);
