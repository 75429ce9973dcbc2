#include "stacks/line.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/fail.h"
#include "unwinder/opener.h"

enum {
    FAREWELL_MS = 200,
    SHARED_FDS = 4,
};

static struct unwinder_fds fds;
static pid_t opener_pid;

/* It ends the unwinder and then itself, unless a hung file system holds one of them. */
static void end_opener(void)
{
    close(fds.loader);
    for (int ms = 0; ms < FAREWELL_MS; ms++) {
        if (waitpid(opener_pid, NULL, WNOHANG))
            return;
        usleep(1000);
    }
    kill(opener_pid, SIGKILL);
}

/* Whatever else we have inherited must not pass to the unwinder. */
static void keep_only(int *kept[SHARED_FDS])
{
    for (int i = 0; i < SHARED_FDS; i++)
        *kept[i] = fcntl(*kept[i], F_DUPFD, SHARED_FDS);
    for (int i = 0; i < SHARED_FDS; i++)
        *kept[i] = dup2(*kept[i], i);
    closefrom(SHARED_FDS);
}

const struct unwinder_fds *start_unwinder(void)
{
    LIBBPF_OPTS(bpf_map_create_opts, mapped, .map_flags = BPF_F_MMAPABLE);
    fds.samples = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "samples", 0, 0, SAMPLE_RING_BYTES, NULL);
    fds.runtimes = bpf_map_create(BPF_MAP_TYPE_ARRAY, "runtimes", sizeof(__u32),
                                  sizeof(struct runtime), RUNTIME_SLOTS, &mapped);
    fds.images = bpf_map_create(BPF_MAP_TYPE_LRU_HASH, "images", sizeof(__u32),
                                sizeof(struct image), MAX_IMAGES, NULL);
    if (fds.samples < 0 || fds.runtimes < 0 || fds.images < 0)
        return NULL;
    int ends[2];
    signal(SIGCHLD, SIG_DFL); /* so that its pid stays its own until we have ended it */
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) || (opener_pid = fork()) < 0)
        fail("cannot start a process: %m. Raise the limit on processes (ulimit -u, or TasksMax).");
    fds.loader = ends[!opener_pid];
    if (!opener_pid) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        keep_only((int *[]){&fds.samples, &fds.runtimes, &fds.images, &fds.loader});
        opener_run(&fds);
        _exit(EXIT_SUCCESS);
    }
    close(ends[1]);
    atexit(end_opener);
    return &fds;
}
