/* Ends the probe with one message. The kernel detaches everything as its descriptors close. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

enum {
    EXIT_USAGE = 2
};

#define fail_with(status, format, ...)                                                             \
    (fprintf(stderr, "loopprof-probe: " format "\n", ##__VA_ARGS__), exit(status))
#define fail(...) fail_with(EXIT_FAILURE, __VA_ARGS__)
