/*
 * throng KIND COUNT: does a round of work for each byte of input, and prints `done`. Each worker
 * makes 7 getppid calls and 3 closes that fail.
 *
 *   threads    all COUNT are alive from the start
 *   processes  COUNT short-lived ones, at 1,000 a second
 *   errors     threads as above, and each also meets 11 more kinds of error
 *   calls      one thread makes each of COUNT calls that do not exist, 3 times
 */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "gate.h"

enum {
    FIRST_UNKNOWN_CALL = 2000
};

static pthread_barrier_t round_edge;
static int extra_errors;

static void work(void)
{
    for (int i = 0; i < 7; i++)
        syscall(SYS_getppid);
    for (int i = 0; i < 3; i++)
        close(-1);
    for (int i = 0; i < extra_errors; i++)
        syscall(FIRST_UNKNOWN_CALL + i);
}

static void *work_each_round(void *unused)
{
    for (;;) {
        pthread_barrier_wait(&round_edge);
        work();
        pthread_barrier_wait(&round_edge);
    }
    return unused;
}

static void start_threads(int count)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 17);
    pthread_barrier_init(&round_edge, NULL, count + 1);
    for (int i = 0; i < count; i++)
        if (pthread_create(&thread, &attributes, work_each_round, NULL))
            exit(EXIT_FAILURE);
}

static void run_processes(int count)
{
    uint64_t due_ns = now_ns();
    for (int i = 0; i < count; i++, due_ns += 1000000) {
        struct timespec due = {due_ns / 1000000000, due_ns % 1000000000};
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
        pid_t child = fork();
        if (child < 0)
            exit(EXIT_FAILURE);
        if (child == 0) {
            work();
            _exit(0);
        }
        while (waitpid(-1, NULL, WNOHANG) > 0)
            continue;
    }
    while (wait(NULL) > 0)
        continue;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    const char *kind = argv[1];
    int count = atoi(argv[2]);
    extra_errors = strcmp(kind, "errors") == 0 ? 11 : 0;
    if (strcmp(kind, "threads") == 0 || extra_errors)
        start_threads(count);
    setlinebuf(stdout);
    puts("ready");
    for (char byte; read(STDIN_FILENO, &byte, 1) == 1; puts("done")) {
        if (strcmp(kind, "processes") == 0) {
            run_processes(count);
        } else if (strcmp(kind, "calls") == 0) {
            for (int i = 0; i < 3 * count; i++)
                syscall(FIRST_UNKNOWN_CALL + i % count);
        } else {
            pthread_barrier_wait(&round_edge);
            pthread_barrier_wait(&round_edge);
        }
    }
    return 0;
}
