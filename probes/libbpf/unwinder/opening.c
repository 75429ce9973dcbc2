#include "unwinder/opening.h"

#include <bpf/bpf.h>
#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "runtimes/image.h"
#include "support/files.h"

/* From the name, which is the second. */
enum stat_field {
    STAT_START_TIME = 22,
    STAT_START_CODE = 26,
    STAT_END_CODE,
    STAT_START_STACK,
    STAT_FIELDS,
};

struct target {
    int folder; /* in /proc */
    uid_t uid;
    time_t started_s;
};

static bool read_stat(int folder, uint64_t fields[STAT_FIELDS])
{
    char text[1024] = "";
    int fd = openat(folder, "stat", O_RDONLY);
    char *rest = read(fd, text, sizeof text - 1) > 0 ? strrchr(text, ')') : NULL;
    close(fd);
    for (int field = 2; rest && field < STAT_FIELDS; field++)
        fields[field] = strtoull(strsep(&rest, " "), NULL, 10);
    return rest;
}

/* It must still run what it ran when it was sampled. */
static bool is_as_sampled(struct target *target, const struct image *image)
{
    uint64_t fields[STAT_FIELDS];
    struct stat status;
    struct timespec up;
    if (!read_stat(target->folder, fields) || fstat(target->folder, &status))
        return false;
    clock_gettime(CLOCK_BOOTTIME, &up);
    target->uid = status.st_uid;
    target->started_s = time(NULL) - up.tv_sec + fields[STAT_START_TIME] / sysconf(_SC_CLK_TCK);
    return is_same_image(image, &(struct image){fields[STAT_START_STACK], fields[STAT_START_CODE],
                                                fields[STAT_END_CODE]});
}

/* A process whose first thread has exited shows its memory only through the others. */
static bool find_target(struct target *target, const struct request *request)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%u/task/%u", request->pid, request->tid);
    uint32_t id = access(path, F_OK) == 0 ? request->tid : request->pid;
    snprintf(path, sizeof path, "/proc/%u", id);
    target->folder = open(path, O_PATH | O_DIRECTORY);
    return target->folder >= 0 && is_as_sampled(target, &request->image);
}

/* Takes an O_PATH descriptor. The target may have put a device there, and opening one has effects.
 */
static int open_if_regular(int handle, struct stat *status)
{
    char same_file[32];
    snprintf(same_file, sizeof same_file, "/proc/self/fd/%d", handle);
    bool is_regular = fstat(handle, status) == 0 && S_ISREG(status->st_mode);
    int fd = is_regular ? open(same_file, O_RDONLY | O_NONBLOCK) : -1;
    close(handle);
    return fd;
}

static int kept_if(bool is_allowed, int fd)
{
    if (!is_allowed)
        close(fd);
    return is_allowed ? fd : -1;
}

static bool is_elf(int fd)
{
    char magic[SELFMAG];
    return pread(fd, magic, SELFMAG, 0) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

static int handle_in_root(int root, const char *path, int flags)
{
    struct open_how how = {.flags = O_PATH | flags,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    int handle = syscall(SYS_openat2, root, path, &how, sizeof how);
    close(root);
    return handle;
}

static int open_elf(int root, const char *path, uid_t uid)
{
    struct stat status;
    int fd = open_if_regular(handle_in_root(root, path, 0), &status);
    return kept_if(fd >= 0 && (status.st_mode & S_IROTH || status.st_uid == uid) && is_elf(fd), fd);
}

/* map_files has the very file that is mapped, even if it is deleted or in a container. */
static int open_mapped_file(const struct target *target, const struct request *request)
{
    char path[64];
    struct stat status;
    snprintf(path, sizeof path, "map_files/%" PRIx64 "-%" PRIx64, request->start, request->end);
    int fd = open_if_regular(openat(target->folder, path, O_PATH), &status);
    return kept_if(is_elf(fd), fd);
}

/* Anyone may write in /tmp, and an earlier process may have had the same id. */
static int open_perf_map(const struct target *target)
{
    char path[64], ids[256];
    struct stat status;
    snprintf(path, sizeof path, "/proc/self/fd/%d/status", target->folder);
    if (!read_field(path, "NStgid", ids, sizeof ids))
        return -1;
    const char *tab = strrchr(ids, '\t');
    snprintf(path, sizeof path, "/tmp/perf-%d.map", atoi(tab ?: ids));
    int root = openat(target->folder, "root", O_PATH);
    int fd = open_if_regular(handle_in_root(root, path, O_NOFOLLOW), &status);
    return kept_if(fd >= 0 && status.st_uid == target->uid && status.st_nlink == 1 &&
                       status.st_mtime >= target->started_s - 2,
                   fd);
}

static int open_of_target(const struct target *target, const struct request *request)
{
    switch (request->wanted) {
    case WANT_MAPS:
        return openat(target->folder, "maps", O_RDONLY);
    case WANT_MEMORY:
        return openat(target->folder, "mem", O_RDONLY);
    case WANT_SCHEDULING:
        return openat(target->folder, "schedstat", O_RDONLY);
    case WANT_MAPPED_FILE:
        return open_mapped_file(target, request);
    case WANT_PERF_MAP:
        return open_perf_map(target);
    case WANT_TARGETS_FILE:
        return open_elf(openat(target->folder, "root", O_PATH), request->path, target->uid);
    default:
        return -1;
    }
}

int open_as_requested(const struct request *request, int images_fd)
{
    if (request->wanted == WANT_KERNEL_SYMBOLS)
        return open("/proc/kallsyms", O_RDONLY);
    if (request->wanted == WANT_HOSTS_FILE)
        return open_elf(open("/", O_PATH), request->path, -1);
    struct image sampled;
    struct target target = {.folder = -1};
    int fd = -1;
    if (bpf_map_lookup_elem(images_fd, &request->pid, &sampled) == 0 &&
        is_same_image(&sampled, &request->image) && find_target(&target, request))
        fd = open_of_target(&target, request);
    fd = kept_if(fd >= 0 && is_as_sampled(&target, &request->image), fd);
    close(target.folder);
    return fd;
}
