/* Asks a network namespace about its listening TCP sockets. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "sockets/address.h"

struct network {
    uint64_t inode;
    int diag_fd;
    FILE *netstat;
};

struct listening_socket {
    uint64_t inode;
    uint16_t family, port;
    uint32_t host[4];
    uint32_t backlog, queue, drops;
};

/* For the whole namespace: the kernel keeps no causes for each socket. */
struct drop_causes {
    uint64_t accept_queue_full, syn_queue_full;
};

/* 0 on failure, with errno set. */
uint64_t network_inode_of(int pid);
/* False without the capability to enter the process's namespace, or if that is not `inode`. */
bool network_open(struct network *network, int pid, uint64_t inode);
void network_close(struct network *network);
/* False if the kernel would not say, as when it lacks the tcp_diag module. */
bool network_visit_listeners(const struct network *network, int family,
                             void (*visit)(const struct listening_socket *, void *), void *context);
struct drop_causes network_drop_causes(const struct network *network);
