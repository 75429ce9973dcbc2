/* What the unwinder may ask of the opener, and how the opener keeps an eye on it. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "shared_stacks.h"

enum wanted {
    WANT_MAPS,
    WANT_MEMORY,
    WANT_SCHEDULING,
    WANT_MAPPED_FILE,
    WANT_PERF_MAP,
    WANT_TARGETS_FILE, /* an ELF file, by its path in the target's root */
    WANT_HOSTS_FILE,
    WANT_KERNEL_SYMBOLS,
};

struct request {
    uint32_t wanted;
    uint32_t pid, tid;
    struct image image;
    uint64_t start, end;
    char path[PATH_MAX];
};

struct file_id {
    uint64_t device, inode;
};

/* In memory that the two share. */
struct vigil {
    uint64_t samples_begun;
    bool is_busy;
    struct file_id file; /* that it last read, for this sample */
    uint64_t opener_cpu_ns;
};

enum {
    MAX_STRIKES = 16
};

/* A file for each time that an unwinder crashed or hung. */
struct strikes {
    unsigned count;
    struct file_id files[MAX_STRIKES];
};
