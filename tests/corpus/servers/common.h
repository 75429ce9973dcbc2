// What the C servers share. Each takes MODE ADDRESS MS, and answers a line with a line.
#pragma once

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

static const char *modes, *address;
static double mode_ms;

static inline void read_arguments(int count, char **words)
{
    if (count != 4)
        errx(2, "usage: %s MODE[,MODE] HOST:PORT|PATH MS", words[0]);
    modes = words[1];
    address = words[2];
    mode_ms = atof(words[3]);
}

static inline bool is(const char *mode)
{
    size_t length = strlen(mode);
    for (const char *at = modes; (at = strstr(at, mode)); at++)
        if ((at == modes || at[-1] == ',') && (!at[length] || at[length] == ','))
            return true;
    return false;
}

static inline int must(int result, const char *what)
{
    if (result < 0)
        err(1, "%s", what);
    return result;
}

static inline double clock_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

// Uses this much CPU, nearly all of it in user space.
static inline void compute(double ms)
{
    if (ms <= 0)
        return;
    double end_ms = clock_ms(CLOCK_THREAD_CPUTIME_ID) + ms;
    while (clock_ms(CLOCK_THREAD_CPUTIME_ID) < end_ms)
        for (volatile int turn = 0; turn < 10000; turn++)
            ;
}

static inline void sleep_ms(double ms)
{
    usleep(ms * 1000);
}

static inline bool is_slow(const char *request)
{
    return !strncmp(request, "slow", 4);
}

static inline void set_option(int fd, int level, int name, int value)
{
    must(setsockopt(fd, level, name, &value, sizeof value), "setsockopt");
}

static inline int bound_socket(int type)
{
    union {
        struct sockaddr any;
        struct sockaddr_un local;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } name;
    memset(&name, 0, sizeof name);
    if (address[0] == '/') {
        name.local.sun_family = AF_UNIX;
        snprintf(name.local.sun_path, sizeof name.local.sun_path, "%s", address);
    } else if (address[0] == '[') {
        name.v6.sin6_family = AF_INET6;
        name.v6.sin6_addr = in6addr_loopback;
        name.v6.sin6_port = htons(atoi(strrchr(address, ':') + 1));
    } else {
        name.v4.sin_family = AF_INET;
        name.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        name.v4.sin_port = htons(atoi(strrchr(address, ':') + 1));
    }
    int fd = must(socket(name.any.sa_family, type, 0), "socket");
    if (address[0] != '/') {
        set_option(fd, SOL_SOCKET, is("registered") ? SO_REUSEPORT : SO_REUSEADDR, 1);
        // Accepted connections inherit it.
        if (!(type & SOCK_DGRAM))
            set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    }
    must(bind(fd, &name.any, sizeof name.local), "bind");
    return fd;
}

static inline pthread_t start_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, argument))
        errx(1, "cannot start a thread");
    return thread;
}
