/* The command line. Read-only once parsed. */
#pragma once

#include <netdb.h>
#include <stdint.h>

#include "common/flags.h"

struct options {
    struct addrinfo *address;
    char authority[300];
    const char *path; /* "" when the URL has none */
    const char *workload;
    double rate;                  /* requests a second; 0 for a closed loop */
    long connections;             /* 0: an open loop that connects as it needs to */
    long requests_per_connection; /* 0: the workload decides */
    long idle;
    long requests;
    uint64_t duration_ns, warmup_ns, timeout_ns;
    long cpu; /* -1: not pinned */
    bool idle_only;
    bool exit_with_stdin;
};

extern struct options options;

void options_parse(int argc, char **argv);
