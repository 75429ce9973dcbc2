/* Asks /proc which sockets the traced processes have open. */
#pragma once

#include "calls/snapshot.h"

struct process {
    int pid;
    int tid; /* a live thread: /proc says nothing through a main thread that has exited */
};

struct descriptor {
    struct process process;
    int fd;
};

/* Returns how many there are. */
int list_processes(const struct snapshot *snapshot, struct process processes[MAX_THREADS]);

bool has_exited(struct process process);

/* 0 unless it is open, and a socket. */
uint64_t socket_inode_at(struct descriptor descriptor);

/* Looks at up to `limit` descriptors, lowest first, and returns how many. */
int visit_sockets(struct process process, int limit,
                  void (*visit)(uint64_t inode, struct descriptor));
