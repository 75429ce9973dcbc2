#include "load/results.h"

#include <errno.h>
#include <inttypes.h>

#include "common/clock.h"
#include "load/workload.h"

struct results results;

static const char *const error_names[OUTCOME_KINDS] = {
    [OUTCOME_TIMEOUT] = "timeout",     [OUTCOME_REFUSED] = "refused",
    [OUTCOME_RESET] = "reset",         [OUTCOME_STATUS] = "status",
    [OUTCOME_MALFORMED] = "malformed", [OUTCOME_NO_DESCRIPTOR] = "no_descriptor",
    [OUTCOME_NO_PORT] = "no_port",     [OUTCOME_OTHER] = "other",
};

enum outcome outcome_of_error(int error)
{
    switch (error) {
    case ETIMEDOUT:
        return OUTCOME_TIMEOUT;
    case ECONNREFUSED:
        return OUTCOME_REFUSED;
    case ECONNRESET:
    case EPIPE:
        return OUTCOME_RESET;
    case EMFILE:
    case ENFILE:
        return OUTCOME_NO_DESCRIPTOR;
    case EADDRNOTAVAIL:
    case EADDRINUSE:
        return OUTCOME_NO_PORT;
    default:
        return OUTCOME_OTHER;
    }
}

/* A bucket's middle can lie above the largest value in it. */
static uint64_t latency_quantile_ns(double fraction)
{
    uint64_t middle_ns = histogram_quantile(&results.latency_ns, fraction);
    return middle_ns < results.max_latency_ns ? middle_ns : results.max_latency_ns;
}

static void print_latency(FILE *out)
{
    if (results.latency_ns.count == 0) {
        fputs("null", out);
        return;
    }
    fprintf(out,
            "{\"mean_ns\":%" PRIu64 ",\"p50_ns\":%" PRIu64 ",\"p90_ns\":%" PRIu64
            ",\"p99_ns\":%" PRIu64 ",\"p999_ns\":%" PRIu64 ",\"max_ns\":%" PRIu64 "}",
            results.latency_ns.sum / results.latency_ns.count, latency_quantile_ns(0.5),
            latency_quantile_ns(0.9), latency_quantile_ns(0.99), latency_quantile_ns(0.999),
            results.max_latency_ns);
}

static void print_errors(FILE *out)
{
    const char *separator = "";
    for (int kind = OUTCOME_TIMEOUT; kind < OUTCOME_KINDS; kind++) {
        if (results.outcomes[kind] == 0)
            continue;
        fprintf(out, "%s\"%s\":%" PRIu64, separator, error_names[kind], results.outcomes[kind]);
        separator = ",";
    }
}

void results_print_json(FILE *out)
{
    double duration_ns = results.duration_ns ? (double)results.duration_ns : 1;
    fprintf(out,
            "{\"workload\":\"%s\",\"duration_ns\":%" PRIu64 ",\"requests\":%" PRIu64
            ",\"replies\":%" PRIu64 ",\"reply_rate\":%.2f,\"connections\":%" PRIu64
            ",\"body_bytes\":%" PRIu64 ",\"idle_open\":%ld,\"idle_closed\":%ld"
            ",\"cpu_utilization\":%.4f,\"start_lag_p99_ns\":",
            workload_name(), results.duration_ns, results.requests, results.outcomes[OUTCOME_REPLY],
            (double)results.replies_in_period * NS_PER_S / duration_ns, results.connections,
            results.body_bytes, results.idle_open, results.idle_closed,
            (double)results.cpu_ns / duration_ns);
    if (results.start_lag_ns.count)
        fprintf(out, "%" PRIu64, histogram_quantile(&results.start_lag_ns, 0.99));
    else
        fputs("null", out);
    fputs(",\"latency\":", out);
    print_latency(out);
    fputs(",\"errors\":{", out);
    print_errors(out);
    fputs("}}\n", out);
}
