/* Follows every TCP listener in the watched network namespaces, whoever holds it. */
#pragma once

#include "sockets/network.h"
#include "sockets/sockets.h"

enum {
    MAX_NETWORKS = 16
};

struct watched_network {
    struct network network; /* its inode is 0 while this place is free */
    bool has_process;
    uint32_t new_drops; /* of all its listeners, in this interval */
    struct drop_causes reported_causes;
};

struct listener {
    struct listening_socket socket;
    struct watched_network *network;
    bool is_ours;
    unsigned missed_samples; /* in a row: a dump can skip a socket while others come and go */
    uint32_t queue_max, reported_drops;
    struct descriptor *holders;
    int holder_count;
    struct accept_waits *reported_waits; /* NULL until it has some */
};

extern struct queues {
    struct watched_network networks[MAX_NETWORKS];
    struct listener *listeners; /* in order of inode. A sample may move them */
    int count;
} queues;

/* False if the namespace is closed to us, or the process has exited. */
bool queues_watch_network_of(struct process process);
struct listener *queues_find(uint64_t inode);
void queues_sample_all(void);
/* Cheaper: leaves out the namespaces and address families where no listener is ours. */
void queues_sample_ours(void);
/* Forgets closed listeners, and lets go of the namespaces that the target has left. */
void queues_end_interval(void);
