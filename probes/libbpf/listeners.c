#include "listeners.h"

#include <bpf/bpf.h>
#include <dirent.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "clock.h"
#include "histogram.h"
#include "json.h"
#include "network.h"
#include "totals.h"

enum {
    MAX_NETWORKS = 16,
    MAX_HOLDERS = 128,
    /* Servers listen before they take connections, and a busy one has very many descriptors. */
    MAX_SCANNED_FDS = 256,
};
static const uint64_t SAMPLE_PERIOD_NS = 40 * NS_PER_MS;

struct watched_network {
    struct network network;
    /* Sums over all its listeners, ours or not, as of the last sample. */
    uint64_t inode_sum;
    uint32_t drops, reported_drops;
    struct drop_causes reported_causes;
};

struct listener {
    struct listening_socket socket;
    struct watched_network *network;
    uint32_t queue_max, reported_drops;
    bool seen; /* in this interval */
    int holders[MAX_HOLDERS];
    int holder_count;
    struct accept_waits reported_waits;
};

static struct watched_network networks[MAX_NETWORKS];
static struct listener listeners[MAX_LISTENERS];
static int network_count, listener_count;
static bool all_networks_open;
static uint64_t sampled_ns;

static struct listener *find_listener(uint64_t inode)
{
    for (int i = 0; i < listener_count; i++)
        if (listeners[i].socket.inode == inode)
            return &listeners[i];
    return NULL;
}

static void note_socket(const struct listening_socket *socket, void *context)
{
    struct watched_network *network = context;
    network->inode_sum += socket->inode;
    network->drops += socket->drops;
    struct listener *listener = find_listener(socket->inode);
    if (!listener)
        return;
    listener->socket = *socket;
    listener->seen = true;
    if (socket->queue > listener->queue_max)
        listener->queue_max = socket->queue;
}

static void sample(void)
{
    sampled_ns = monotonic_ns();
    for (struct watched_network *each = networks; each < networks + network_count; each++) {
        each->inode_sum = each->drops = 0;
        network_visit_listeners(&each->network, note_socket, each);
    }
}

void listeners_sample(void)
{
    if (listener_count && monotonic_ns() - sampled_ns >= SAMPLE_PERIOD_NS)
        sample();
}

/* The sockets that one process has open. */
struct held_sockets {
    struct watched_network *network;
    int pid;
    bool at_start;
    uint64_t inodes[MAX_SCANNED_FDS];
    int count;
};

static void list_sockets(struct held_sockets *held)
{
    char path[32], link[64];
    snprintf(path, sizeof path, "/proc/%d/fd", held->pid);
    DIR *folder = opendir(path);
    struct dirent *entry;
    for (int i = 0; folder && i < MAX_SCANNED_FDS && (entry = readdir(folder)); i++) {
        memset(link, 0, sizeof link);
        if (readlinkat(dirfd(folder), entry->d_name, link, sizeof link - 1) > 0)
            held->count += sscanf(link, "socket:[%" SCNu64, &held->inodes[held->count]) == 1;
    }
    if (folder)
        closedir(folder);
}

static void adopt_if_held(const struct listening_socket *socket, void *context)
{
    struct held_sockets *held = context;
    bool is_held = false;
    for (int i = 0; i < held->count; i++)
        is_held |= held->inodes[i] == socket->inode;
    struct listener *listener = is_held ? find_listener(socket->inode) : NULL;
    if (is_held && !listener && listener_count < MAX_LISTENERS) {
        listener = &listeners[listener_count++];
        *listener = (struct listener){
            .socket = *socket,
            .network = held->network,
            .queue_max = socket->queue,
            .reported_drops = held->at_start ? socket->drops : 0,
            .seen = true,
        };
    }
    if (listener && listener->holder_count < MAX_HOLDERS)
        listener->holders[listener->holder_count++] = held->pid;
}

static bool is_process(const struct thread_delta *thread)
{
    return thread->state == SLOT_IN_USE && thread->pid && thread->pid == thread->tid;
}

/* Finds out who listens where, but only when the processes or the listeners have changed. */
static void discover(const struct snapshot *snapshot, bool at_start)
{
    static uint64_t discovered_for;
    uint64_t fingerprint = 0;
    for (int i = 0; i < network_count; i++)
        fingerprint += networks[i].inode_sum;
    for (unsigned i = 0; i < snapshot->thread_count; i++)
        fingerprint += is_process(&snapshot->threads[i]) ? snapshot->threads[i].born_ns : 0;
    if (fingerprint == discovered_for)
        return;
    discovered_for = fingerprint;

    for (int i = 0; i < listener_count; i++)
        listeners[i].holder_count = 0;
    int scanned = 0;
    for (unsigned i = 0; i < snapshot->thread_count && scanned < MAX_HOLDERS; i++) {
        if (!is_process(&snapshot->threads[i]))
            continue;
        scanned++;
        struct held_sockets held = {.pid = snapshot->threads[i].pid, .at_start = at_start};
        list_sockets(&held);
        for (held.network = networks; held.count && held.network < networks + network_count;
             held.network++)
            network_visit_listeners(&held.network->network, adopt_if_held, &held);
    }
}

static bool watch_network_of(int pid)
{
    for (int i = 0; i < network_count; i++)
        if (networks[i].network.inode == network_inode_of(pid))
            return true;
    if (network_count == MAX_NETWORKS || !network_open(&networks[network_count].network, pid))
        return false;
    network_count++;
    return true;
}

/* The waits since the last call. Valid until the next. */
static const uint64_t *new_accept_waits(struct listener *listener, int waits_fd)
{
    static struct accept_waits totals;
    static uint64_t buckets[HISTOGRAM_BUCKETS];
    bool any = bpf_map_lookup_elem(waits_fd, &listener->socket.inode, &totals) == 0;
    for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
        buckets[i] = any ? advance(&listener->reported_waits.buckets[i], totals.buckets[i]) : 0;
    return buckets;
}

void listeners_start(const struct targets *targets, const struct snapshot *snapshot)
{
    all_networks_open = true;
    for (int i = 0; i < targets->count; i++)
        all_networks_open &= watch_network_of(targets->items[i].pid);
    sample();
    discover(snapshot, true);
    for (struct watched_network *each = networks; each < networks + network_count; each++) {
        each->reported_drops = each->drops;
        each->reported_causes = network_drop_causes(&each->network);
    }
    for (int i = 0; i < listener_count; i++)
        new_accept_waits(&listeners[i], tracer_map_fd(snapshot->tracer, "accept_waits"));
}

static uint64_t least(uint64_t first, uint64_t second)
{
    return first < second ? first : second;
}

/* The namespace's causes are this socket's if it alone dropped, or if all had one cause. */
static void print_drops(uint32_t drops, uint32_t network_drops, struct drop_causes causes)
{
    uint64_t accept_full = 0, syn_full = 0;
    if (drops == network_drops || causes.accept_queue_full >= network_drops) {
        accept_full = least(drops, causes.accept_queue_full);
        syn_full = least(drops - accept_full, causes.syn_queue_full);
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

static void print_network(struct watched_network *network, int waits_fd)
{
    struct drop_causes totals = network_drop_causes(&network->network);
    struct drop_causes causes = {
        totals.accept_queue_full - network->reported_causes.accept_queue_full,
        totals.syn_queue_full - network->reported_causes.syn_queue_full,
    };
    for (struct listener *each = listeners; each < listeners + listener_count; each++) {
        if (each->network != network)
            continue;
        json_open(NULL, '{');
        json_uint("inode", each->socket.inode);
        json_string("address", each->socket.address);
        json_open("pids", '[');
        for (int i = 0; i < each->holder_count; i++)
            json_uint(NULL, each->holders[i]);
        json_close(']');
        json_uint("backlog", each->socket.backlog);
        json_uint("queue_max", each->queue_max);
        print_drops(each->socket.drops - each->reported_drops,
                    network->drops - network->reported_drops, causes);
        print_histogram("accept_waits", new_accept_waits(each, waits_fd));
        json_close('}');
        each->reported_drops = each->socket.drops;
    }
    network->reported_drops = network->drops;
    network->reported_causes = totals;
}

static void begin_next_interval(int waits_fd)
{
    for (int i = listener_count - 1; i >= 0; i--) {
        if (listeners[i].seen) {
            listeners[i].seen = false;
            listeners[i].queue_max = 0;
        } else {
            bpf_map_delete_elem(waits_fd, &listeners[i].socket.inode);
            listeners[i] = listeners[--listener_count];
        }
    }
}

void print_listeners(const struct snapshot *snapshot)
{
    if (!all_networks_open)
        return;
    int waits_fd = tracer_map_fd(snapshot->tracer, "accept_waits");
    sample();
    discover(snapshot, false);
    json_open("listeners", '[');
    for (int i = 0; i < network_count; i++)
        print_network(&networks[i], waits_fd);
    json_close(']');
    begin_next_interval(waits_fd);
}
