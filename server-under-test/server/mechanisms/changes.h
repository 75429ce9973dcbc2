/* Changes of interest, held back until the next wait: at most one for each descriptor. */
#pragma once

#include <stdbool.h>

struct change {
    int fd;
    unsigned registered; /* the interest that the kernel has */
    unsigned wanted;
    bool is_pending;
};

struct changes {
    struct change *by_descriptor;
    int *pending;
    int pending_count;
};

void changes_init(struct changes *changes, int descriptor_limit);
void changes_want(struct changes *changes, int fd, unsigned interest);
/* Drops all trace of a descriptor, and returns whether the kernel had been told of it. */
bool changes_forget(struct changes *changes, int fd);
/* Hands over the next change, which the caller must pass to the kernel. */
bool changes_take(struct changes *changes, struct change *change);
