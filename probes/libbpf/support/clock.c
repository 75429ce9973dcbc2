#include "support/clock.h"

#include <stdio.h>

#include "support/files.h"

static int64_t namespace_offset_ns;

void clock_find_offset(void)
{
    char field[64];
    long long seconds, nanoseconds;
    if (read_field("/proc/self/timens_offsets", "monotonic", field, sizeof field) &&
        sscanf(field, "%lld %lld", &seconds, &nanoseconds) == 2)
        namespace_offset_ns = seconds * NS_PER_S + nanoseconds;
}

uint64_t monotonic_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec - namespace_offset_ns;
}
