/* Finds the cgroup that the user named. */
#pragma once

#include <limits.h>

struct cgroup {
    char folder[PATH_MAX];
    /* The end of `folder`, after the mount point. Empty for the top. */
    const char *below_mount;
};

/* Takes a folder, a path as /proc/PID/cgroup prints it, or a systemd unit. Exits on failure. */
void cgroup_find(struct cgroup *cgroup, const char *text);

/* Visits each process in it or below it. */
void cgroup_visit_processes(const struct cgroup *cgroup, void (*visit)(int pid, void *context),
                            void *context);
