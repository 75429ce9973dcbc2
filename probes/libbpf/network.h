/* Asks a network namespace about its listening TCP sockets. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "address.h"

struct network {
    uint64_t inode;
    int diag_fd;
    FILE *netstat;
};

struct listening_socket {
    uint64_t inode;
    char address[ADDRESS_BYTES];
    uint32_t backlog, queue, drops;
};

/* For the whole namespace: the kernel keeps no causes for each socket. */
struct drop_causes {
    uint64_t accept_queue_full, syn_queue_full;
};

uint64_t network_inode_of(int pid);
/* False without the capability to enter the process's namespace. */
bool network_open(struct network *network, int pid);
void network_visit_listeners(const struct network *network,
                             void (*visit)(const struct listening_socket *, void *), void *context);
struct drop_causes network_drop_causes(const struct network *network);
