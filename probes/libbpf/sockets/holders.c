#include "sockets/holders.h"

#include <sys/param.h>
#include <unistd.h>

#include "sockets/queues.h"
#include "support/allocation.h"
#include "support/pace.h"

enum {
    MAX_HOLDERS = 128,
    /* Most servers listen before they take connections, and a busy one has very many of those. */
    QUICK_FDS_PER_PROCESS = 256,
    QUICK_FDS = 4096,
    THOROUGH_FDS = 65536,
    REST_PER_WORK = 400,
    LONGEST_PAUSE_S = 2,
};

struct search {
    struct pace pace;
    uint64_t fingerprint; /* of what it last looked for */
};

static struct process processes[MAX_THREADS];

static void note_holder(uint64_t inode, struct descriptor descriptor)
{
    struct listener *listener = queues_find(inode);
    if (!listener || listener->holder_count == MAX_HOLDERS)
        return;
    for (int i = 0; i < listener->holder_count; i++)
        if (listener->holders[i].process.pid == descriptor.process.pid)
            return;
    listener->is_ours = true;
    listener->holders =
        or_fail(reallocarray(listener->holders, listener->holder_count + 1, sizeof descriptor));
    listener->holders[listener->holder_count++] = descriptor;
}

static void forget_former_holders(struct listener *listener)
{
    int kept = 0;
    for (int i = 0; i < listener->holder_count; i++)
        if (socket_inode_at(listener->holders[i]) == listener->socket.inode)
            listener->holders[kept++] = listener->holders[i];
    listener->holder_count = kept;
}

static void scan(int process_count, int fds_per_process, int fds_left)
{
    for (int i = 0; i < process_count && fds_left; i++)
        fds_left -= visit_sockets(processes[i], MIN(fds_per_process, fds_left), note_holder);
}

static bool search_quickly(const struct snapshot *snapshot)
{
    int process_count = list_processes(snapshot, processes);
    bool all_open = network_inode_of(getpid()); /* without /proc, all would seem to have exited */
    for (int i = 0; i < MAX_NETWORKS; i++)
        queues.networks[i].has_process = false;
    for (int i = 0; i < process_count; i++)
        all_open &= queues_watch_network_of(processes[i]) || has_exited(processes[i]);
    for (int i = 0; i < queues.count; i++)
        forget_former_holders(&queues.listeners[i]);
    scan(process_count, QUICK_FDS_PER_PROCESS, QUICK_FDS);
    return all_open;
}

static uint64_t fingerprint_of_all(const struct snapshot *snapshot)
{
    /* It changes with time too, as we hear nothing when a process enters another namespace. */
    uint64_t sum = 1 + snapshot->taken_ns / (LONGEST_PAUSE_S * NS_PER_S);
    for (int i = 0; i < queues.count; i++)
        sum += queues.listeners[i].missed_samples ? 0 : queues.listeners[i].socket.inode;
    for (unsigned i = 0; i < snapshot->thread_count; i++) {
        const struct thread_delta *thread = &snapshot->threads[i];
        if (thread->is_alive && thread->pid == thread->tid)
            sum += thread->born_ns;
    }
    return sum;
}

/* Those with no known holder that we accept on, or that may be a hung target's. */
static uint64_t fingerprint_of_unexplained(void)
{
    uint64_t sum = 0;
    for (struct listener *each = queues.listeners; each < queues.listeners + queues.count; each++)
        if (!each->holder_count && !each->missed_samples && (each->is_ours || each->socket.queue))
            sum += each->socket.inode;
    return sum;
}

static bool begin_search(struct search *search, uint64_t fingerprint)
{
    if (!fingerprint || fingerprint == search->fingerprint || !pace_begin(&search->pace))
        return false;
    search->fingerprint = fingerprint;
    return true;
}

bool holders_update(const struct snapshot *snapshot)
{
    static struct search quick = {.pace.rest_per_work = REST_PER_WORK};
    static struct search thorough = {.pace.rest_per_work = REST_PER_WORK};
    bool all_open = true;
    if (begin_search(&quick, fingerprint_of_all(snapshot))) {
        all_open = search_quickly(snapshot);
        pace_end(&quick.pace);
    }
    if (begin_search(&thorough, fingerprint_of_unexplained())) {
        scan(list_processes(snapshot, processes), THOROUGH_FDS, THOROUGH_FDS);
        pace_end(&thorough.pace);
    }
    return all_open;
}
