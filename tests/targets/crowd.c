/* crowd threads|processes COUNT: each makes 7 epoll_pwait calls, and 3 closes that fail. */
#include <pthread.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "gate.h"

static int epoll_fd;
static pthread_barrier_t all_alive;

static void make_calls(void)
{
    struct epoll_event event;
    for (int i = 0; i < 7; i++)
        syscall(SYS_epoll_pwait, epoll_fd, &event, 1, 0, NULL, 8);
    for (int i = 0; i < 3; i++)
        close(-1);
}

static void *run_thread(void *unused)
{
    pthread_barrier_wait(&all_alive);
    make_calls();
    return unused;
}

static void run_threads_at_once(int count)
{
    pthread_t *threads = calloc(count, sizeof *threads);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 17);
    pthread_barrier_init(&all_alive, NULL, count);
    for (int i = 0; i < count; i++)
        if (pthread_create(&threads[i], &attributes, run_thread, NULL))
            exit(EXIT_FAILURE);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static void run_processes_in_turn(int count)
{
    for (int i = 0; i < count; i++) {
        if (fork() == 0) {
            make_calls();
            _exit(0);
        }
        wait(NULL);
        usleep(300);
    }
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    epoll_fd = epoll_create1(0);
    wait_at_gate();
    if (strcmp(argv[1], "threads") == 0)
        run_threads_at_once(atoi(argv[2]));
    else
        run_processes_in_turn(atoi(argv[2]));
    return 0;
}
