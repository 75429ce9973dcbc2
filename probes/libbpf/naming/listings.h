/* Names from lists in text: the kernel's symbols, and the perf map that a JIT writes. */
#pragma once

#include <sys/stat.h>

#include "naming/ranges.h"
#include "support/pace.h"

struct listing {
    struct ranges ranges; /* each value is an offset in `names` */
    char *names;
    size_t names_bytes;
};

struct perf_map {
    struct listing listing;
    struct stat status;
    struct pace pace;
};

void tell_kernel_frame(uint64_t address);
/* Reads that of the process last asked about, if it has changed. NULL if it has no such name. */
const char *perf_map_name_at(struct perf_map *map, uint64_t address);
void perf_map_free(struct perf_map *map);
