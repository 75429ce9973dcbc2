/* How the loader tells the kernel side which cgroup to follow. */
#pragma once

#include <linux/types.h>

enum {
    MAX_CGROUP_STEPS = 32,
    CGROUP_NAME_BYTES = 256,
};

/*
 * A cgroup that is removed and made again has a new id, so we follow its path. Step 0 is the top of
 * the cgroup2 mount, and the last step is the target.
 */
struct cgroup_path {
    __u64 ids[MAX_CGROUP_STEPS];
    __u32 last_step;
};

/* The set of these is the path's names. */
struct cgroup_step {
    __u32 step;
    char name[CGROUP_NAME_BYTES];
};
