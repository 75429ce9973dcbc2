/*
 * Each member of a family of threads and processes makes a prime number of epoll_pwait(0) calls,
 * so that the total tells which were seen. tests/test_counts.py has the same numbers.
 */
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "gate.h"

static int epoll_fd, start_pipe[2];

static void *make_calls(void *count)
{
    struct epoll_event event;
    for (long i = 0; i < (long)count; i++) {
        syscall(SYS_epoll_pwait, epoll_fd, &event, 1, 0, NULL, 8);
        if (i % 1000 == 0)
            usleep(10000); /* to last for many intervals */
    }
    return NULL;
}

static void *make_calls_when_started(void *count)
{
    char go;
    if (read(start_pipe[0], &go, 1) != 1)
        exit(EXIT_FAILURE);
    return make_calls(count);
}

static void start_new_processes(char *program)
{
    if (fork() == 0) {
        make_calls((void *)10007);
        execl(program, program, "1009", NULL);
    }
    if (fork() == 0) {
        pid_t parent = getpid();
        if (fork() == 0) {
            while (getppid() == parent)
                usleep(1000);
            make_calls((void *)5003);
        }
        _exit(0);
    }
}

int main(int argc, char **argv)
{
    epoll_fd = epoll_create1(0);
    if (argc > 1) {
        make_calls((void *)atol(argv[1]));
        return 0;
    }
    if (pipe(start_pipe))
        return 1;
    if (fork() == 0) {
        make_calls_when_started((void *)20011);
        return 0;
    }
    pthread_t old_thread, new_thread;
    pthread_create(&old_thread, NULL, make_calls_when_started, (void *)100003);

    wait_at_gate();
    start_new_processes(argv[0]);
    pthread_create(&new_thread, NULL, make_calls, (void *)70001);
    if (write(start_pipe[1], "go", 2) != 2)
        return 1;
    make_calls((void *)50021);
    pthread_join(old_thread, NULL);
    pthread_join(new_thread, NULL);
    while (wait(NULL) > 0)
        continue;
    return 0;
}
