#include "sockets/sockets.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "sockets/network.h"

int list_processes(const struct snapshot *snapshot, struct process processes[MAX_THREADS])
{
    int count = 0;
    for (unsigned index = 0; index < snapshot->thread_count; index++) {
        const struct thread_delta *thread = &snapshot->threads[index];
        if (!thread->is_alive)
            continue;
        int at = count - 1;
        while (at >= 0 && processes[at].pid != (int)thread->pid)
            at--;
        if (at < 0)
            processes[count++] = (struct process){thread->pid, thread->tid};
        else if (thread->tid == thread->pid)
            processes[at].tid = thread->tid;
    }
    return count;
}

/* A zombie has left its namespaces, though it still has its id. */
bool has_exited(struct process process)
{
    if (network_inode_of(process.tid))
        return false;
    return errno == ENOENT || (kill(process.tid, 0) && errno == ESRCH);
}

static uint64_t inode_behind(int folder_fd, const char *path)
{
    char link[32] = "";
    uint64_t inode = 0;
    if (readlinkat(folder_fd, path, link, sizeof link - 1) > 0)
        sscanf(link, "socket:[%" SCNu64, &inode);
    return inode;
}

uint64_t socket_inode_at(struct descriptor descriptor)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", descriptor.process.tid, descriptor.fd);
    return inode_behind(AT_FDCWD, path);
}

int visit_sockets(struct process process, int limit,
                  void (*visit)(uint64_t inode, struct descriptor))
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/fd", process.tid);
    int folder_fd = open(path, O_RDONLY | O_DIRECTORY), count = 0;
    if (folder_fd < 0)
        return 0;
    /* readdir() asks for over a thousand entries at once, and the kernel makes an inode of each. */
    _Alignas(struct dirent64) char entries[2048];
    for (ssize_t size;
         count < limit && (size = getdents64(folder_fd, entries, sizeof entries)) > 0;) {
        const struct dirent64 *entry;
        for (ssize_t at = 0; at < size && count < limit; at += entry->d_reclen) {
            entry = (const struct dirent64 *)(entries + at);
            if (entry->d_name[0] == '.')
                continue;
            count++;
            uint64_t inode = inode_behind(folder_fd, entry->d_name);
            if (inode)
                visit(inode, (struct descriptor){process, atoi(entry->d_name)});
        }
    }
    close(folder_fd);
    return count;
}
