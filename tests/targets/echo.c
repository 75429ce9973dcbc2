/*
 * echo SERVER_CPU CLIENT_CPU: a server that sleeps 4,000 times a second for two seconds, with its
 * client as a child.
 */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/epoll.h>

#include "gate.h"

enum {
    REQUESTS = 8000,
    PERIOD_NS = 250000,
    WORK_NS = 3000,
};

static void pin(int cpu)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    sched_setaffinity(0, sizeof set, &set);
}

static void run_client(const struct sockaddr_in *address)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    char byte;
    if (connect(fd, (const struct sockaddr *)address, sizeof *address))
        exit(EXIT_FAILURE);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    recv(fd, &byte, 1, 0);
    uint64_t due_ns = now_ns();
    for (int i = 0; i < REQUESTS; i++) {
        due_ns += PERIOD_NS;
        struct timespec due = {due_ns / 1000000000, due_ns % 1000000000};
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
        if (send(fd, &byte, 1, 0) != 1 || recv(fd, &byte, 1, 0) != 1)
            exit(EXIT_FAILURE);
    }
    exit(EXIT_SUCCESS);
}

int main(int argc, char **argv)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (argc != 3 || bind(listener, (struct sockaddr *)&address, sizeof address) ||
        listen(listener, 1))
        return 2;
    getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    pin(atoi(argv[2]));
    if (fork() == 0)
        run_client(&address);
    pin(atoi(argv[1]));

    int fd = accept(listener, NULL, NULL), epoll_fd = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event);
    wait_at_gate();

    char byte = 0;
    while (send(fd, &byte, 1, 0) == 1 && epoll_pwait(epoll_fd, &event, 1, -1, NULL) == 1 &&
           recv(fd, &byte, 1, 0) == 1)
        compute_for_ns(WORK_NS);
    return 0;
}
