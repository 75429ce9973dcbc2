/*
 * feign_kernel PROBE ARGUMENT...: runs the probe, and gives it two answers that a test cannot get
 * from the kernel. Every other read of an iterator fails with EAGAIN, as one does after a million
 * tasks. And once the probe has attached, each of its programs has missed 13 runs.
 */
#include <errno.h>
#include <linux/bpf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

static bool is_open_on(pid_t probe, int fd, const char *kind)
{
    char path[64], link[64] = "";
    snprintf(path, sizeof path, "/proc/%d/fd/%d", probe, fd);
    return readlink(path, link, sizeof link - 1) > 0 && strstr(link, kind);
}

static void feign_misses(pid_t probe, unsigned long attributes)
{
    int fd = ptrace(PTRACE_PEEKDATA, probe, attributes + offsetof(union bpf_attr, info.bpf_fd), 0);
    long info = ptrace(PTRACE_PEEKDATA, probe, attributes + offsetof(union bpf_attr, info.info), 0);
    if (is_open_on(probe, fd, "bpf-prog"))
        ptrace(PTRACE_POKEDATA, probe, info + offsetof(struct bpf_prog_info, recursion_misses), 13);
}

int main(int argc, char **argv)
{
    pid_t probe = argc > 1 ? fork() : -1;
    if (probe == 0) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        return execv(argv[1], argv + 1);
    }
    int status = -1, iterator_reads = 0;
    bool attached = false, refused = false;
    waitpid(probe, &status, 0);
    ptrace(PTRACE_SETOPTIONS, probe, 0, PTRACE_O_EXITKILL);
    for (bool entering = true;; entering = !entering) {
        ptrace(PTRACE_SYSCALL, probe, 0, 0);
        if (waitpid(probe, &status, 0) < 0 || !WIFSTOPPED(status))
            return status != 0;
        struct user_regs_struct regs;
        ptrace(PTRACE_GETREGS, probe, 0, &regs);
        if (entering) {
            attached |= regs.orig_rax == SYS_write && regs.rdi == STDERR_FILENO;
            refused = regs.orig_rax == SYS_read && is_open_on(probe, regs.rdi, "bpf_iter") &&
                      iterator_reads++ % 2 == 0;
            regs.orig_rax = refused ? -1ULL : regs.orig_rax;
        } else if (refused) {
            regs.rax = -EAGAIN;
        } else if (attached && regs.orig_rax == SYS_bpf && regs.rdi == BPF_OBJ_GET_INFO_BY_FD) {
            feign_misses(probe, regs.rsi);
        }
        ptrace(PTRACE_SETREGS, probe, 0, &regs);
    }
}
