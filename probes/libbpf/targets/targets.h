/* The processes or the cgroup that the user named. */
#pragma once

#include "options.h"
#include "targets/cgroup.h"

struct target {
    int pid;
    int pidfd; /* -1 for a member of the cgroup, which may come and go */
    char name[NAME_BYTES];
};

struct targets {
    /* Of a cgroup, these are the eldest processes that it had at the start. */
    struct target items[MAX_TARGETS];
    int count;
    struct cgroup cgroup;
};

/* Exits unless each pid is a user process. */
void targets_open(struct targets *targets, const struct options *options);

/* Exits if one has ended since it was opened: its pid could by now be another's. */
void targets_confirm(struct targets *targets);
