/* 101 sends of 13 bytes, 101 receives, and receives that fail: 53 with EAGAIN, 11 with EBADF. */
#include <sys/socket.h>

#include "gate.h"

int main(void)
{
    int pair[2];
    char buffer[64] = {0};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair);
    wait_at_gate();
    for (int i = 0; i < 101; i++) {
        send(pair[0], buffer, 13, 0);
        recv(pair[1], buffer, sizeof buffer, 0);
    }
    for (int i = 0; i < 53; i++)
        recv(pair[1], buffer, sizeof buffer, 0);
    for (int i = 0; i < 11; i++)
        recv(-1, buffer, sizeof buffer, 0);
    return 0;
}
