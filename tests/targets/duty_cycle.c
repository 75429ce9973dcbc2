/* 51 times: sleeps 15 ms in epoll_pwait, then computes for 5 ms. Prints each sleep's length. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/epoll.h>

#include "gate.h"

enum {
    ROUNDS = 51
};

int main(void)
{
    int epoll_fd = epoll_create1(0);
    struct epoll_event event;
    uint64_t slept_ns[ROUNDS];
    wait_at_gate();
    for (int i = 0; i < ROUNDS; i++) {
        uint64_t start_ns = now_ns();
        epoll_pwait(epoll_fd, &event, 1, 15, NULL);
        slept_ns[i] = now_ns() - start_ns;
        compute_for_ns(5000000);
    }
    for (int i = 0; i < ROUNDS; i++)
        printf("%" PRIu64 "\n", slept_ns[i]);
    return 0;
}
