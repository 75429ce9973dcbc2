/* On a line of input, makes known calls on the kqueue double, and leaves an orphan to make more. */
#include <sys/event.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void)
{
    int queue = kqueue(), ends[2];
    char go;
    struct kevent change, events[2];
    struct timespec no_wait = {0};
    if (pipe(ends) != 0 || read(STDIN_FILENO, &go, 1) != 1)
        return 1;

    EV_SET(&change, ends[0], EVFILT_READ, EV_ADD, 0, 0, NULL);
    for (int i = 0; i < 13; i++)
        kevent(queue, &change, 1, NULL, 0, NULL);
    for (int i = 0; i < 29; i++)
        kevent(queue, &change, i % 2, events, 2, &no_wait);

    if (syscall(SYS_fork) != 0)
        return read(ends[0], &go, 1) != 1;
    if (syscall(SYS_fork) != 0)
        return 0;
    usleep(100000);
    for (int i = 0; i < 7; i++)
        close(-1);
    return write(ends[1], &go, 1) != 1;
}
