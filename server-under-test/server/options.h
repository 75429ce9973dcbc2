/* The command line. Read-only once parsed. */
#pragma once

#include "common/flags.h"

struct options {
    const struct mechanism *mechanism;
    const char *listen;
    const char *root;
    long accept_limit;
    long backlog;
    long max_connections;
    long workers;
    long threads;
    long first_cpu; /* -1: not pinned */
    bool reuse_port;
    bool sendfile;
    bool self_timing;
    bool exit_with_stdin;
    bool list;
};

extern struct options options;

void options_parse(int argc, char **argv);
