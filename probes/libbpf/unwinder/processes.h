/* What the unwinder remembers of each process. It outlasts the process by a little. */
#pragma once

#include "naming/listings.h"
#include "unwinder/layouts.h"

struct process {
    uint32_t pid;
    uint64_t serial;       /* which no module has */
    struct layout *layout; /* NULL if we never saw it */
    int memory_fd;
    struct runtime runtime; /* with its image */
    struct module *runtime_module;
    struct perf_map perf_map;
    bool has_missed_perf_map;

    uint64_t code_pages, read_ns, seen_ns;
    struct pace pace;
};

/* Takes the table through which the kernel side learns of runtimes. */
void processes_start(struct runtime *runtimes);
/* From now on, it is this one whose files and memory are read. */
struct process *process_of(const struct sample *sample);
/* Lets go of the files of those that have gone. */
void forget_dead_processes(void);
