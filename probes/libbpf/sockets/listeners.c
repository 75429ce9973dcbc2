#include "sockets/listeners.h"

#include <bpf/bpf.h>
#include <sys/param.h>

#include "calls/totals.h"
#include "output/histogram.h"
#include "output/json.h"
#include "output/losses.h"
#include "sockets/holders.h"
#include "sockets/queues.h"
#include "support/allocation.h"
#include "support/pace.h"

static const uint64_t QUEUE_PERIOD_NS = 40 * NS_PER_MS;

static bool all_networks_open;
static int waits_fd;

/* The listeners that traced threads have accepted on. */
struct accepting {
    uint64_t inodes[MAX_LISTENERS];
    int count;
};

/* Deleting the key in hand would send the walk back to the start, so list them all first. */
static void list_accepting(struct accepting *accepting)
{
    const uint64_t *previous = NULL;
    for (accepting->count = 0; accepting->count < MAX_LISTENERS; accepting->count++) {
        if (bpf_map_get_next_key(waits_fd, previous, &accepting->inodes[accepting->count]))
            break;
        previous = &accepting->inodes[accepting->count];
    }
}

/* Makes room in the kernel's map, and returns how many accepts the entry held. */
static uint64_t discard_waits(uint64_t inode)
{
    struct accept_waits waits;
    uint64_t accepts = 0;
    if (bpf_map_lookup_and_delete_elem(waits_fd, &inode, &waits) == 0)
        for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
            accepts += waits.buckets[i];
    return accepts;
}

void listeners_start(const struct snapshot *snapshot)
{
    waits_fd = tracer_map_fd(snapshot->tracer, "accept_waits");
    all_networks_open = holders_update(snapshot);
    struct accepting early;
    list_accepting(&early);
    for (int i = 0; i < early.count; i++)
        discard_waits(early.inodes[i]);
}

void listeners_sample(void)
{
    static struct pace pace = {.rest_per_work = 200};
    if (!all_networks_open || !pace_begin(&pace))
        return;
    queues_sample_ours();
    pace_end(&pace);
    pace.next_ns = MAX(pace.next_ns, monotonic_ns() + QUEUE_PERIOD_NS);
}

/* The namespace's causes are this socket's if it alone dropped, or if all had one cause. */
static void print_drops(uint32_t drops, uint32_t network_drops, struct drop_causes causes)
{
    uint64_t accept_full = 0, syn_full = 0;
    if (drops == network_drops || causes.accept_queue_full >= network_drops) {
        accept_full = MIN(drops, causes.accept_queue_full);
        syn_full = MIN(drops - accept_full, causes.syn_queue_full);
    }
    json_open("drops", '{');
    if (accept_full)
        json_uint("accept_queue_full", accept_full);
    if (syn_full)
        json_uint("syn_queue_full", syn_full);
    if (drops > accept_full + syn_full)
        json_uint("unknown", drops - accept_full - syn_full);
    json_close('}');
}

static void print_accept_waits(struct listener *listener)
{
    struct accept_waits totals;
    bool is_closed = listener->missed_samples;
    if (is_closed ? bpf_map_lookup_and_delete_elem(waits_fd, &listener->socket.inode, &totals)
                  : bpf_map_lookup_elem(waits_fd, &listener->socket.inode, &totals))
        return;
    if (!listener->reported_waits)
        listener->reported_waits = or_fail(calloc(1, sizeof totals));
    uint64_t buckets[HISTOGRAM_BUCKETS];
    for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
        buckets[i] = advance(&listener->reported_waits->buckets[i], totals.buckets[i]);
    print_histogram("accept_waits", buckets);
    if (is_closed)
        *listener->reported_waits = (struct accept_waits){0};
}

static void print_listener(struct listener *listener, struct drop_causes causes)
{
    const struct listening_socket *socket = &listener->socket;
    char address[ADDRESS_BYTES];
    format_address(address, socket->family, socket->host, socket->port);
    json_open(NULL, '{');
    json_uint("inode", socket->inode);
    json_string("address", address);
    json_open("pids", '[');
    for (int i = 0; i < listener->holder_count; i++)
        json_uint(NULL, listener->holders[i].process.pid);
    json_close(']');
    json_uint("backlog", socket->backlog);
    json_uint("queue_max", listener->queue_max);
    print_drops(socket->drops - listener->reported_drops, listener->network->new_drops, causes);
    listener->reported_drops = socket->drops;
    print_accept_waits(listener);
    json_close('}');
}

static void print_network(struct watched_network *network)
{
    struct drop_causes totals = network_drop_causes(&network->network);
    struct drop_causes causes = {
        totals.accept_queue_full - network->reported_causes.accept_queue_full,
        totals.syn_queue_full - network->reported_causes.syn_queue_full,
    };
    network->reported_causes = totals;
    for (struct listener *each = queues.listeners; each < queues.listeners + queues.count; each++)
        if (each->is_ours && each->network == network)
            print_listener(each, causes);
}

/* An accept shows that a listener is ours, however many descriptors come before it. */
static void adopt(const struct accepting *accepting)
{
    for (int i = 0; i < accepting->count; i++) {
        struct listener *listener = queues_find(accepting->inodes[i]);
        if (listener)
            listener->is_ours = true;
    }
}

void print_listeners(const struct snapshot *snapshot)
{
    /* Listed before the sample, so that one that the sample lacks is closed, and not new. */
    struct accepting accepting;
    list_accepting(&accepting);
    if (all_networks_open) {
        queues_sample_all();
        adopt(&accepting);
        holders_update(snapshot);
        adopt(&accepting); /* in a namespace that the search has just found */
        json_open("listeners", '[');
        for (int i = 0; i < MAX_NETWORKS; i++)
            if (queues.networks[i].network.inode)
                print_network(&queues.networks[i]);
        json_close(']');
    }
    uint64_t stray_accepts = 0;
    for (int i = 0; i < accepting.count; i++)
        if (!all_networks_open || !queues_find(accepting.inodes[i]))
            stray_accepts += discard_waits(accepting.inodes[i]);
    queues_end_interval();
    count_losses(LOSS_ACCEPTS, all_networks_open ? stray_accepts : 0);
}
