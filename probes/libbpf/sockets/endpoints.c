#include "sockets/endpoints.h"

#include <stdbool.h>
#include <string.h>
#include <sys/param.h>

#include "calls/names.h"
#include "calls/totals.h"
#include "output/histogram.h"
#include "output/json.h"
#include "sockets/address.h"

static const char *const counter_names[ENDPOINT_COUNTERS] = {
    [ENDPOINT_QUEUED_NS] = "queued_ns",
    [ENDPOINT_HANDLING_NS] = "handling_ns",
    [ENDPOINT_SENDING_NS] = "sending_ns",
    [ENDPOINT_BYTES_IN] = "bytes_in",
    [ENDPOINT_BYTES_OUT] = "bytes_out",
    [ENDPOINT_OPENED] = "opened",
    [ENDPOINT_CONNECTED] = "connected",
    [ENDPOINT_CONNECT_NS] = "connect_ns",
    [ENDPOINT_ABANDONED] = "abandoned",
    [ENDPOINT_RETRANSMITS] = "retransmits",
    [ENDPOINT_NAGLE_HOLDS] = "nagle_holds",
    [ENDPOINT_NAGLE_NS] = "nagle_ns",
    [ENDPOINT_WINDOW_HOLDS] = "window_holds",
    [ENDPOINT_WINDOW_NS] = "window_ns",
    [ENDPOINT_REFUSALS] = "refusals",
    [ENDPOINT_DATAGRAMS] = "datagrams",
    [ENDPOINT_DROPS] = "drops",
};

static const struct range {
    const char *name;
    unsigned first, limit;
} ranges[] = {
    {"served", SERVED_ENDPOINTS, PEER_ENDPOINTS},
    {"peers", PEER_ENDPOINTS, DATAGRAM_ENDPOINTS},
    {"datagrams", DATAGRAM_ENDPOINTS, MAX_ENDPOINTS},
};

enum {
    RANGES = sizeof ranges / sizeof *ranges
};

struct figures {
    __u64 counters[ENDPOINT_COUNTERS];
    __u32 connect_errors[CONNECT_ERRORS];
    __u32 latency_buckets[HISTOGRAM_BUCKETS];
};

static struct figures reported[MAX_ENDPOINTS];
static struct {
    bool has_news;
    uint64_t latency_max_ns;
    struct figures figures;
} deltas[MAX_ENDPOINTS];

static unsigned end_of(const struct tracer *tracer, const struct range *range)
{
    return MIN(range->first + 1 + tracer->globals->endpoints_used[range - ranges], range->limit);
}

/* The totals may have wrapped. */
static bool advance_all(__u32 *delta, __u32 *before, const volatile __u32 *totals, size_t count)
{
    bool has_news = false;
    for (size_t i = 0; i < count; i++) {
        __u32 total = totals[i];
        has_news |= delta[i] = total - before[i];
        before[i] = total;
    }
    return has_news;
}

static void read_endpoint(volatile struct endpoint *endpoint, unsigned index)
{
    struct figures *delta = &deltas[index].figures, *before = &reported[index];
    bool has_news = advance_all(delta->latency_buckets, before->latency_buckets,
                                endpoint->latency_buckets, HISTOGRAM_BUCKETS);
    has_news |= advance_all(delta->connect_errors, before->connect_errors, endpoint->connect_errors,
                            CONNECT_ERRORS);
    for (int counter = 0; counter < ENDPOINT_COUNTERS; counter++) {
        uint64_t total = 0;
        for (int stripe = 0; stripe < ENDPOINT_STRIPES; stripe++)
            total += endpoint->stripes[stripe].counters[counter];
        has_news |= delta->counters[counter] = advance(&before->counters[counter], total);
    }
    deltas[index].latency_max_ns = take_max(&endpoint->latency_max_ns);
    deltas[index].has_news = has_news || deltas[index].latency_max_ns;
}

void endpoints_read(const struct tracer *tracer)
{
    for (const struct range *range = ranges; range < ranges + RANGES; range++)
        for (unsigned index = range->first; index < end_of(tracer, range); index++)
            read_endpoint(&tracer->endpoints[index], index);
}

static void open_row(const struct tracer *tracer, const struct range *range, unsigned index)
{
    struct endpoint_key key = tracer->endpoints[index].key;
    char name[ENDPOINT_ADDRESS_BYTES + 1] = "[other]";
    if (index != range->first && key.family == AF_UNIX)
        format_unix_name(name, key.address, sizeof key.address);
    else if (index != range->first)
        format_address(name, key.family, key.address, key.port);
    json_open(name, '{');
}

static void print_connect_errors(const __u32 *counts)
{
    bool opened = false;
    for (unsigned code = 0; code < CONNECT_ERRORS; code++) {
        if (!counts[code])
            continue;
        char name[LABEL_BYTES] = "abandoned";
        if (code)
            name_error(code, name);
        if (!opened)
            json_open("connect_errors", '{');
        opened = true;
        json_uint(name, counts[code]);
    }
    if (opened)
        json_close('}');
}

static void print_figures(const struct tracer *tracer, unsigned index)
{
    const struct figures *figures = &deltas[index].figures;
    json_nonzero("pid", tracer->endpoints[index].pid);
    if (tracer->endpoints[index].lacks_arrivals)
        json_bool("lacks_arrivals", true);
    for (int counter = 0; counter < ENDPOINT_COUNTERS; counter++)
        json_nonzero(counter_names[counter], figures->counters[counter]);
    print_connect_errors(figures->connect_errors);
    json_nonzero("latency_max_ns", deltas[index].latency_max_ns);
    uint64_t buckets[HISTOGRAM_BUCKETS];
    for (int bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
        buckets[bucket] = figures->latency_buckets[bucket];
    print_histogram("latency", buckets);
}

void print_endpoints(const struct tracer *tracer)
{
    for (const struct range *range = ranges; range < ranges + RANGES; range++) {
        bool opened = false;
        for (unsigned index = range->first; index < end_of(tracer, range); index++) {
            if (!deltas[index].has_news)
                continue;
            if (!opened)
                json_open(range->name, '{');
            opened = true;
            open_row(tracer, range, index);
            print_figures(tracer, index);
            json_close('}');
        }
        if (opened)
            json_close('}');
    }
}

void endpoints_clear_states(const struct tracer *tracer)
{
    for (const struct range *range = ranges; range->first < DATAGRAM_ENDPOINTS; range++)
        for (unsigned index = range->first; index < end_of(tracer, range); index++)
            tracer->endpoints[index].state = (struct endpoint_state){0};
}

void print_endpoint_states(const struct tracer *tracer)
{
    for (const struct range *range = ranges; range->first < DATAGRAM_ENDPOINTS; range++) {
        json_open(range->name, '{');
        for (unsigned index = range->first; index < end_of(tracer, range); index++) {
            struct endpoint_state state = tracer->endpoints[index].state;
            if (!state.listeners && !state.open)
                continue;
            open_row(tracer, range, index);
            json_nonzero("pid", tracer->endpoints[index].pid);
            json_nonzero("open", state.open);
            json_nonzero("unanswered", state.unanswered);
            json_nonzero("oldest_ns", state.oldest_ns);
            json_nonzero("backlogged", state.backlogged);
            json_nonzero("close_wait", state.close_wait);
            json_nonzero("forgotten", state.forgotten);
            json_nonzero("unseen", state.unseen);
            json_close('}');
        }
        json_close('}');
    }
}
