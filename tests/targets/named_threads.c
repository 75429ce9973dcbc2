/* named_threads NAME...: thread N, from 1, takes that name and calls getppid 1,000 N times. Then
 * the main thread's loop stalls once, and it exits at a second byte. */
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "gate.h"

static char **names;

static void *work(void *number)
{
    prctl(PR_SET_NAME, names[(long)number]);
    for (long i = 0; i < 1000 * (long)number; i++)
        syscall(SYS_getppid);
    return NULL;
}

static __attribute__((noinline)) void take_a_nap(void)
{
    compute_for_ns(2000000);
    usleep(300000);
    compute_for_ns(1000);
}

int main(int argc, char **argv)
{
    struct epoll_event event;
    int epoll_fd = epoll_create1(0);
    names = argv;
    wait_at_gate();
    for (long number = 1; number < argc; number++) {
        pthread_t thread;
        pthread_create(&thread, NULL, work, (void *)number);
        pthread_join(thread, NULL);
    }
    epoll_wait(epoll_fd, &event, 1, 10);
    epoll_wait(epoll_fd, &event, 1, 10);
    take_a_nap();
    epoll_ctl(epoll_fd, EPOLL_CTL_ADD, STDIN_FILENO, &(struct epoll_event){.events = EPOLLIN});
    epoll_wait(epoll_fd, &event, 1, -1);
    return 0;
}
