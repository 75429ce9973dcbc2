#include "load/schedule.h"

#include "common/clock.h"
#include "common/process.h"
#include "load/client.h"
#include "load/idle.h"
#include "load/options.h"
#include "load/sockets.h"
#include "load/workload.h"

#define SWEEP_INTERVAL_NS (20 * NS_PER_MS)
/* A client that has fallen behind must still read its replies. */
#define MAX_STARTS_PER_ROUND 64

static enum {
    CLOSED_LOOP,
    ARRIVALS,
    SPREAD,
} mode;

static struct client *clients;
static long client_count, client_capacity, busy_count;
static struct client **spare_clients; /* arrivals: a stack */
static long spare_count;
static uint64_t *next_turn; /* spread: by client, the number of its next request */
static uint64_t ticks;      /* how many arrivals or spread requests have come due */
static double tick_interval_ns;
static uint64_t first_ns, measure_from_ns, stop_ns, next_sweep_ns;

static uint64_t tick_time_ns(uint64_t tick)
{
    return first_ns + (uint64_t)((double)tick * tick_interval_ns);
}

static bool may_start(uint64_t due_ns)
{
    return due_ns < stop_ns && results.requests < (uint64_t)options.requests;
}

static void score_unsent(uint64_t due_ns, enum outcome outcome)
{
    if (due_ns < measure_from_ns)
        return;
    results.requests++;
    results.outcomes[outcome]++;
}

/* Returns whether the request is now under way. If not, and it was allowed, it has been scored. */
static bool start(struct client *client, uint64_t due_ns, uint64_t time_ns)
{
    if (!may_start(due_ns))
        return false;
    if (time_ns - due_ns > options.timeout_ns) {
        score_unsent(due_ns, OUTCOME_TIMEOUT);
        return false;
    }
    int error = client_start(client);
    if (error) {
        score_unsent(due_ns, outcome_of_error(error));
        return false;
    }
    client->due_ns = due_ns;
    client->is_measured = due_ns >= measure_from_ns;
    results.requests += client->is_measured;
    busy_count++;
    return true;
}

static void score(const struct client *client, enum outcome outcome, uint64_t time_ns)
{
    uint64_t latency_ns = time_ns - client->due_ns;
    if (outcome == OUTCOME_REPLY && latency_ns > options.timeout_ns)
        outcome = OUTCOME_TIMEOUT;
    if (outcome == OUTCOME_REPLY && time_ns >= measure_from_ns && time_ns < stop_ns)
        results.replies_in_period++;
    if (!client->is_measured)
        return;
    results.outcomes[outcome]++;
    if (outcome != OUTCOME_REPLY)
        return;
    results.body_bytes += client->response.body_bytes;
    histogram_add(&results.latency_ns, latency_ns);
    if (latency_ns > results.max_latency_ns)
        results.max_latency_ns = latency_ns;
}

/* A request that came due while its connection was busy keeps its due time, so the wait counts. */
static void take_turns(struct client *client, uint64_t time_ns)
{
    uint64_t *turn = &next_turn[client - clients];
    for (; !client->is_busy && *turn < ticks; *turn += (uint64_t)client_count)
        start(client, tick_time_ns(*turn), time_ns);
}

static void retire(struct client *client)
{
    socket_close(&client->socket);
    client->session_remaining = 0;
    spare_clients[spare_count++] = client;
}

static void on_done(struct client *client, enum outcome outcome)
{
    uint64_t time_ns = now_ns();
    busy_count--;
    score(client, outcome, time_ns);
    if (mode == SPREAD) {
        take_turns(client, time_ns);
    } else if (mode == ARRIVALS) {
        if (client->session_remaining == 0 || !start(client, time_ns, time_ns))
            retire(client);
    } else if (outcome == OUTCOME_REPLY || outcome == OUTCOME_STATUS) {
        /* After a failure the next sweep restarts it, so that a dead server causes no spin. */
        start(client, time_ns, time_ns);
    }
}

static struct client *add_client(void)
{
    client_init(&clients[client_count], on_done);
    return &clients[client_count++];
}

static void arrive(uint64_t due_ns, uint64_t time_ns)
{
    if (spare_count == 0 && client_count == client_capacity) {
        score_unsent(due_ns, OUTCOME_NO_DESCRIPTOR);
        return;
    }
    struct client *client = spare_count > 0 ? spare_clients[--spare_count] : add_client();
    if (!start(client, due_ns, time_ns))
        retire(client);
}

static void tick(uint64_t time_ns)
{
    uint64_t number = ticks++, due_ns = tick_time_ns(number);
    if (due_ns >= measure_from_ns)
        histogram_add(&results.start_lag_ns, time_ns - due_ns);
    if (mode == ARRIVALS)
        arrive(due_ns, time_ns);
    else
        take_turns(&clients[number % (uint64_t)client_count], time_ns);
}

static void sweep(uint64_t time_ns)
{
    for (struct client *client = clients; client < clients + client_count; client++) {
        if (client->is_busy && time_ns > client->due_ns + options.timeout_ns)
            client_finish(client, OUTCOME_TIMEOUT);
        if (!client->is_busy && mode == CLOSED_LOOP)
            start(client, time_ns, time_ns);
    }
}

uint64_t schedule_begin(long capacity)
{
    mode = options.rate == 0 ? CLOSED_LOOP : options.connections ? SPREAD : ARRIVALS;
    client_capacity = mode == ARRIVALS ? capacity : options.connections;
    clients = allocate(client_capacity, sizeof *clients);
    spare_clients = allocate(client_capacity, sizeof *spare_clients);
    next_turn = allocate(client_capacity, sizeof *next_turn);
    for (long i = 0; i < options.connections; i++) {
        struct client *client = add_client();
        if (mode == SPREAD) {
            idle_hand_over(&client->socket);
            results.connections++;
        }
        next_turn[i] = (uint64_t)i;
    }
    if (mode != CLOSED_LOOP)
        tick_interval_ns =
            NS_PER_S / options.rate * (mode == ARRIVALS ? workload_mean_session_length() : 1);
    first_ns = now_ns();
    measure_from_ns = first_ns + options.warmup_ns;
    stop_ns = measure_from_ns + options.duration_ns;
    return first_ns;
}

static bool has_more_ticks(void)
{
    return mode != CLOSED_LOOP && may_start(tick_time_ns(ticks));
}

uint64_t schedule_advance(uint64_t time_ns)
{
    if (time_ns >= next_sweep_ns) {
        sweep(time_ns);
        next_sweep_ns = time_ns + SWEEP_INTERVAL_NS;
    }
    for (int starts = 0; has_more_ticks(); starts++) {
        uint64_t due_ns = tick_time_ns(ticks);
        if (due_ns > time_ns || starts == MAX_STARTS_PER_ROUND)
            return due_ns < next_sweep_ns ? due_ns : next_sweep_ns;
        /* Those already too late are only scored, which must not drag out the run. */
        if (time_ns - due_ns > options.timeout_ns)
            starts--;
        tick(time_ns);
    }
    return next_sweep_ns;
}

void schedule_stop(uint64_t time_ns)
{
    if (time_ns < stop_ns)
        stop_ns = time_ns;
}

bool schedule_is_finished(uint64_t time_ns)
{
    return busy_count == 0 && !may_start(time_ns) && !has_more_ticks();
}
