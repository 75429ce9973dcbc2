/* names NAME...: a thread of each name, and a main thread with the first, each with a loop. */
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/prctl.h>

#include "gate.h"

/* Stalls once, so that the name reaches the findings too. */
static void *run_loop(void *name)
{
    prctl(PR_SET_NAME, name);
    int epoll_fd = epoll_create1(0);
    for (int turn = 0; turn < 3; turn++) {
        epoll_wait(epoll_fd, &(struct epoll_event){0}, 1, 1);
        if (turn == 1)
            usleep(150000);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[argc];
    prctl(PR_SET_NAME, argv[1]);
    wait_at_gate();
    for (int i = 1; i < argc; i++)
        pthread_create(&threads[i], NULL, run_loop, argv[i]);
    for (int i = 1; i < argc; i++)
        pthread_join(threads[i], NULL);
}
