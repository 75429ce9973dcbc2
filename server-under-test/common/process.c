#include "common/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>
#ifdef __FreeBSD__
#include <sys/cpuset.h>
#endif

/* Tables are indexed by descriptor, and some hosts allow a billion. */
#define MAX_DESCRIPTORS 262144

static void print_failure(const char *format, va_list arguments)
{
    fputs("loopprof: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
}

void fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_failure(format, arguments);
    va_end(arguments);
    _exit(1);
}

void fail_usage(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_failure(format, arguments);
    va_end(arguments);
    _exit(2);
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        fail("out of memory. Use fewer workers or connections.");
    return memory;
}

int raise_descriptor_limit(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max < MAX_DESCRIPTORS ? limit.rlim_max : MAX_DESCRIPTORS;
    /* macOS reports no hard limit, yet refuses more than kern.maxfilesperproc. */
    while (setrlimit(RLIMIT_NOFILE, &limit) < 0 && limit.rlim_cur > 256)
        limit.rlim_cur /= 2;
    getrlimit(RLIMIT_NOFILE, &limit);
    return (int)limit.rlim_cur;
}

void pin_to_cpu(long cpu)
{
#if defined(__linux__)
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    int result = sched_setaffinity(0, sizeof cpus, &cpus);
#elif defined(__FreeBSD__)
    cpuset_t cpus;
    CPU_ZERO(&cpus);
    if (cpu < CPU_SETSIZE)
        CPU_SET(cpu, &cpus);
    int result = cpuset_setaffinity(CPU_LEVEL_WHICH, CPU_WHICH_TID, -1, sizeof cpus, &cpus);
#else
    int result = -1;
    errno = ENOTSUP;
#endif
    if (result < 0)
        fail("cannot run on CPU %ld: %s. Name a CPU that this process may use, or drop --cpu.", cpu,
             strerror(errno));
}

/* A signal from the pipe needs no watching thread, and no call on the serving path. */
void exit_with_stdin(void)
{
#ifdef F_SETSIG
    fcntl(STDIN_FILENO, F_SETSIG, SIGKILL);
#else
    signal(SIGIO, _exit);
#endif
    if (fcntl(STDIN_FILENO, F_SETOWN, getpid()) < 0 || fcntl(STDIN_FILENO, F_SETFL, O_ASYNC) < 0)
        fail("--exit-with-stdin needs a pipe on standard input: %s.", strerror(errno));
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    if (poll(&input, 1, 0) > 0)
        fail("standard input is already closed.");
}
