/* oddities KIND: calls that tracers have got wrong. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "gate.h"

static void refused_by_seccomp(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules});
    for (int i = 0; i < 13; i++) {
        compute_for_ns(5000000);
        syscall(SYS_getppid);
    }
}

static void new_calls(void)
{
    struct epoll_event event;
    int epoll_fd = epoll_create1(0);
    for (int i = 0; i < 17; i++) {
        syscall(SYS_epoll_pwait2, epoll_fd, &event, 1, &(struct timespec){0}, NULL, 8);
        syscall(1000);
        syscall(70001);
    }
}

/* Number 20 is getpid for 32-bit code, and writev for 64-bit code. */
static void compat_calls(void)
{
#if defined(__x86_64__)
    for (int i = 0; i < 19; i++) {
        long number = 20;
        __asm__ volatile("int $0x80" : "+a"(number) : : "r8", "r9", "r10", "r11", "memory");
    }
#endif
    for (int i = 0; i < 5; i++)
        syscall(SYS_getpid);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    wait_at_gate();
    if (strcmp(argv[1], "seccomp") == 0)
        refused_by_seccomp();
    if (strcmp(argv[1], "new") == 0)
        new_calls();
    if (strcmp(argv[1], "compat") == 0)
        compat_calls();
    if (strcmp(argv[1], "sleep") == 0)
        nanosleep(&(struct timespec){.tv_sec = 1}, NULL);
    return 0;
}
