#include "targets/cgroup.h"

#include <errno.h>
#include <fts.h>
#include <linux/magic.h>
#include <mntent.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "support/fail.h"

static long file_system_of(const char *path)
{
    struct statfs status;
    return statfs(path, &status) == 0 ? status.f_type : 0;
}

static char *find_mount(void)
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    for (struct mntent *entry; mounts && (entry = getmntent(mounts));) {
        if (file_system_of(entry->mnt_dir) == CGROUP2_SUPER_MAGIC) {
            char *point = strdup(entry->mnt_dir);
            endmntent(mounts);
            return point;
        }
    }
    fail("cgroup v2 is not mounted here, and the probe cannot follow a v1 cgroup. Use -p.");
}

static FTS *walk_from(const char *top)
{
    FTS *walk = fts_open((char *[]){(char *)top, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    if (!walk)
        fail("cannot read %s: %m.", top);
    return walk;
}

static FTSENT *next_folder(FTS *walk)
{
    FTSENT *entry;
    while ((entry = fts_read(walk)) && entry->fts_info != FTS_D)
        continue;
    return entry;
}

/* Leaves `folder` alone if there is none. */
static void find_unit(char folder[PATH_MAX], const char *mount, const char *unit)
{
    char service[PATH_MAX];
    snprintf(service, sizeof service, "%s.service", unit);
    FTS *walk = walk_from(mount);
    for (FTSENT *entry; (entry = next_folder(walk));) {
        if (strcmp(entry->fts_name, unit) != 0 && strcmp(entry->fts_name, service) != 0)
            continue;
        if (*folder)
            fail("both %s and %s match. Give --cgroup the whole path.", folder, entry->fts_path);
        snprintf(folder, PATH_MAX, "%s", entry->fts_path);
    }
    fts_close(walk);
}

/* Where the mount point ends in a real path: at the first folder on the same device. */
static const char *after_mount_point(const char *folder)
{
    struct stat target, status;
    char prefix[PATH_MAX];
    const char *end = folder;
    while (*end && stat(folder, &target) == 0) {
        end = strchrnul(end + 1, '/');
        snprintf(prefix, sizeof prefix, "%.*s", (int)(end - folder), folder);
        if (stat(prefix, &status) == 0 && status.st_dev == target.st_dev)
            break;
    }
    return end;
}

void cgroup_find(struct cgroup *cgroup, const char *text)
{
    char folder[PATH_MAX] = "", *mount = find_mount();
    const char *path = strncmp(text, "0::", 3) == 0 ? text + 3 : text;
    long file_system = file_system_of(path);
    if (file_system == CGROUP_SUPER_MAGIC)
        fail("%s is in a cgroup v1 hierarchy, which the probe cannot follow. Give the path after "
             "`0::` in the server's /proc/PID/cgroup or, if that is just /, use -p.",
             text);
    if (file_system == CGROUP2_SUPER_MAGIC)
        snprintf(folder, sizeof folder, "%s", path);
    else if (strchr(path, '/'))
        snprintf(folder, sizeof folder, "%s/%s", mount, path);
    else
        find_unit(folder, mount, path);

    struct stat status;
    if (!realpath(folder, cgroup->folder) || stat(folder, &status) || !S_ISDIR(status.st_mode) ||
        file_system_of(folder) != CGROUP2_SUPER_MAGIC)
        fail("there is no cgroup %s under %s. A service has one only while it runs, and "
             "/proc/PID/cgroup names it.",
             text, mount);
    cgroup->below_mount = after_mount_point(cgroup->folder);
    free(mount);
}

void cgroup_visit_processes(const struct cgroup *cgroup, void (*visit)(int pid, void *context),
                            void *context)
{
    FTS *walk = walk_from(cgroup->folder);
    for (FTSENT *entry; (entry = next_folder(walk));) {
        char path[PATH_MAX + NAME_MAX];
        snprintf(path, sizeof path, "%s/cgroup.procs", entry->fts_path);
        FILE *list = fopen(path, "re");
        if (!list)
            continue;
        for (int pid; fscanf(list, "%d", &pid) == 1;) {
            if (!pid)
                fail("%s holds processes outside this pid namespace. Run on the host, or in a "
                     "container that shares its pids (--pid=host).",
                     cgroup->folder);
            visit(pid, context);
        }
        if (ferror(list) && errno == EOPNOTSUPP && entry->fts_level == FTS_ROOTLEVEL)
            fail("%s holds threads, not processes. Give --cgroup its parent.", cgroup->folder);
        fclose(list);
    }
    fts_close(walk);
}
