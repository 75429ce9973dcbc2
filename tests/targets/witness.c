/*
 * Sleeps in epoll_wait, which any signal, stop or ptrace attach interrupts. For each byte of input
 * it makes 1009 getppid calls, and prints how often it has been disturbed.
 */
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

static volatile sig_atomic_t disturbances;

static void count_signal(int number)
{
    disturbances += number > 0;
}

int main(void)
{
    for (int number = 1; number < NSIG; number++)
        sigaction(number, &(struct sigaction){.sa_handler = count_signal}, NULL);
    int epoll_fd = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    epoll_ctl(epoll_fd, EPOLL_CTL_ADD, STDIN_FILENO, &event);
    dprintf(STDOUT_FILENO, "ready\n");
    for (char byte;;) {
        while (epoll_wait(epoll_fd, &event, 1, -1) < 0)
            disturbances++;
        if (read(STDIN_FILENO, &byte, 1) != 1)
            return 0;
        for (int i = 0; i < 1009; i++)
            syscall(SYS_getppid);
        dprintf(STDOUT_FILENO, "%d\n", disturbances);
    }
}
