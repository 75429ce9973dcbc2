/* Submits to an io_uring without waiting on it, and sleeps in between. That is no event loop. */
#include <linux/io_uring.h>
#include <sys/syscall.h>

#include "gate.h"

int main(void)
{
    int ring = syscall(SYS_io_uring_setup, 4, &(struct io_uring_params){0});
    wait_at_gate();
    for (int i = 0; i < 3; i++) {
        if (syscall(SYS_io_uring_enter, ring, 0, 0, 0, NULL, 0) < 0)
            return 1;
        usleep(150000);
    }
    return 0;
}
