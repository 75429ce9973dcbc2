/* The processes that the user named. */
#pragma once

#include "options.h"

struct target {
    int pid;
    int pidfd;
    char name[NAME_BYTES];
};

struct targets {
    struct target items[MAX_TARGETS];
    int count;
};

/* Exits unless each pid is a user process. */
void targets_open(struct targets *targets, const struct options *options);

/* Exits if one has ended since it was opened: its pid could by now be another's. */
void targets_confirm(struct targets *targets);
