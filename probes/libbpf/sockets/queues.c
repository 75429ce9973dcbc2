#include "sockets/queues.h"

#include <string.h>
#include <sys/param.h>

#include "support/allocation.h"

enum {
    CLOSED_AT_MISSED_SAMPLES = 2
};

struct queues queues;

/* Where it is, or would be. */
static int position_of(uint64_t inode)
{
    int low = 0, high = queues.count;
    while (low < high) {
        int middle = (low + high) / 2;
        if (queues.listeners[middle].socket.inode < inode)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct listener *queues_find(uint64_t inode)
{
    int at = position_of(inode);
    bool found = at < queues.count && queues.listeners[at].socket.inode == inode;
    return found ? &queues.listeners[at] : NULL;
}

static struct listener *add_listener(uint64_t inode, struct watched_network *network)
{
    int at = position_of(inode);
    queues.listeners =
        or_fail(reallocarray(queues.listeners, queues.count + 1, sizeof *queues.listeners));
    struct listener *listener = &queues.listeners[at];
    memmove(listener + 1, listener, (queues.count++ - at) * sizeof *listener);
    *listener = (struct listener){.network = network};
    return listener;
}

static void note_socket(const struct listening_socket *socket, void *context)
{
    struct watched_network *network = context;
    struct listener *listener = queues_find(socket->inode) ?: add_listener(socket->inode, network);
    network->new_drops += socket->drops - listener->socket.drops;
    listener->socket = *socket;
    listener->missed_samples = 0;
    listener->queue_max = MAX(listener->queue_max, socket->queue);
}

static bool sample_family(struct watched_network *network, int family)
{
    return network_visit_listeners(&network->network, family, note_socket, network);
}

static bool sample_network(struct watched_network *network)
{
    sample_family(network, AF_INET6); /* which a kernel may be without */
    return sample_family(network, AF_INET);
}

void queues_sample_all(void)
{
    for (int i = 0; i < queues.count; i++)
        queues.listeners[i].missed_samples++;
    for (int i = 0; i < MAX_NETWORKS; i++)
        if (queues.networks[i].network.inode)
            sample_network(&queues.networks[i]);
}

void queues_sample_ours(void)
{
    bool wanted[MAX_NETWORKS][2] = {0};
    for (const struct listener *each = queues.listeners; each < queues.listeners + queues.count;
         each++)
        wanted[each->network - queues.networks][each->socket.family == AF_INET6] |= each->is_ours;
    for (int i = 0; i < MAX_NETWORKS; i++)
        for (int is_v6 = 0; is_v6 <= 1; is_v6++)
            if (wanted[i][is_v6])
                sample_family(&queues.networks[i], is_v6 ? AF_INET6 : AF_INET);
}

static struct watched_network *find_network(uint64_t inode)
{
    for (int i = 0; i < MAX_NETWORKS; i++)
        if (queues.networks[i].network.inode == inode)
            return &queues.networks[i];
    return NULL;
}

static bool take_baseline(struct watched_network *network)
{
    if (!sample_network(network))
        return false;
    for (int i = 0; i < queues.count; i++)
        if (queues.listeners[i].network == network)
            queues.listeners[i].reported_drops = queues.listeners[i].socket.drops;
    network->new_drops = 0;
    network->reported_causes = network_drop_causes(&network->network);
    return true;
}

bool queues_watch_network_of(struct process process)
{
    uint64_t inode = network_inode_of(process.tid);
    if (!inode)
        return false;
    struct watched_network *network = find_network(inode);
    if (!network) {
        network = find_network(0);
        if (!network || !network_open(&network->network, process.tid, inode))
            return false;
        if (!take_baseline(network)) {
            network_close(&network->network);
            return false;
        }
    }
    network->has_process = true;
    return true;
}

void queues_end_interval(void)
{
    bool has_ours[MAX_NETWORKS] = {0};
    for (int i = 0; i < queues.count; i++)
        has_ours[queues.listeners[i].network - queues.networks] |= queues.listeners[i].is_ours;
    /* Our sockets in a namespace would keep it, and its interfaces, from being destroyed. */
    for (int i = 0; i < MAX_NETWORKS; i++) {
        queues.networks[i].new_drops = 0;
        if (queues.networks[i].network.inode && !queues.networks[i].has_process && !has_ours[i])
            network_close(&queues.networks[i].network);
    }

    int kept = 0;
    for (struct listener *each = queues.listeners; each < queues.listeners + queues.count; each++) {
        each->queue_max = 0;
        if (each->missed_samples < CLOSED_AT_MISSED_SAMPLES && each->network->network.inode) {
            queues.listeners[kept++] = *each;
        } else {
            free(each->holders);
            free(each->reported_waits);
        }
    }
    queues.count = kept;
}
