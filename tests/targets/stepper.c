/*
 * stepper THREADS [DEPTH]: obeys lines of input, DEPTH generations below the process that was
 * started, and answers each with `done`.
 *
 *     calls N     each of its threads calls getpgid N times
 *     into PATH   a child born into that cgroup calls it 1009 times
 *     exec        a thread other than the first becomes `stepper 1`, which answers `ready`
 *     ring        io_uring starts a polling thread
 */
#include <fcntl.h>
#include <linux/io_uring.h>
#include <linux/sched.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_barrier_t step;
static int call_count;

static void make_calls(int count)
{
    for (int i = 0; i < count; i++)
        getpgid(0);
}

static void take_step(void)
{
    pthread_barrier_wait(&step);
    make_calls(call_count);
    pthread_barrier_wait(&step);
}

static void *follow(void *unused)
{
    for (;;)
        take_step();
    return unused;
}

static void *replace_process(void *program)
{
    execl(program, program, "1", NULL);
    exit(EXIT_FAILURE);
}

static void fork_into(const char *cgroup)
{
    struct clone_args arguments = {
        .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = open(cgroup, O_PATH)};
    if (syscall(SYS_clone3, &arguments, sizeof arguments) == 0) {
        make_calls(1009);
        _exit(0);
    }
    if (wait(NULL) < 0)
        exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
    for (int depth = argc > 2 ? atoi(argv[2]) : 0; depth > 0; depth--)
        if (fork())
            return wait(NULL) < 0;
    pthread_t thread;
    pthread_barrier_init(&step, NULL, atoi(argv[1]));
    for (int i = 1; i < atoi(argv[1]); i++)
        pthread_create(&thread, NULL, follow, NULL);
    setlinebuf(stdout);
    puts("ready");
    for (char line[4096]; fgets(line, sizeof line, stdin); puts("done")) {
        line[strcspn(line, "\n")] = '\0';
        if (sscanf(line, "calls %d", &call_count) == 1) {
            take_step();
        } else if (strncmp(line, "into ", 5) == 0) {
            fork_into(line + 5);
        } else if (strcmp(line, "exec") == 0) {
            pthread_create(&thread, NULL, replace_process, argv[0]);
            pause();
        } else {
            struct io_uring_params parameters = {.flags = IORING_SETUP_SQPOLL};
            if (syscall(SYS_io_uring_setup, 4, &parameters) < 0)
                puts("no io_uring");
        }
    }
    return 0;
}
