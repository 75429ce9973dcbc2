/*
 * For each byte on standard input, passes packets to and fro for a millisecond, and prints the
 * nanoseconds for each, with its send and its receive: t on TCP, u on a Unix stream, d on UDP.
 */
#include <arpa/inet.h>
#include <stdio.h>

#include "../../tests/targets/gate.h"

enum {
    WINDOW_NS = 1000000
};

static int bound(int type, struct sockaddr_in *address)
{
    int fd = socket(AF_INET, type, 0);
    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    if (bind(fd, (struct sockaddr *)address, sizeof *address) ||
        getsockname(fd, (struct sockaddr *)address, &(socklen_t){sizeof *address}))
        exit(EXIT_FAILURE);
    return fd;
}

static void join(int fd, const struct sockaddr_in *address)
{
    if (connect(fd, (const struct sockaddr *)address, sizeof *address))
        exit(EXIT_FAILURE);
}

int main(void)
{
    struct sockaddr_in one, other;
    int udp[2] = {bound(SOCK_DGRAM, &one), bound(SOCK_DGRAM, &other)}, local[2];
    join(udp[0], &other);
    join(udp[1], &one);
    int listener = bound(SOCK_STREAM, &one), tcp[2] = {socket(AF_INET, SOCK_STREAM, 0)};
    if (listen(listener, 1) || socketpair(AF_UNIX, SOCK_STREAM, 0, local))
        return EXIT_FAILURE;
    join(tcp[0], &one);
    tcp[1] = accept(listener, NULL, NULL);
    for (char kind; read(STDIN_FILENO, &kind, 1) == 1;) {
        const int *ends = kind == 't' ? tcp : kind == 'u' ? local : udp;
        uint64_t packets = 0, start_ns = now_ns(), elapsed_ns;
        do {
            for (int i = 0; i < 16; i++, packets++)
                if (send(ends[i % 2], &kind, 1, 0) != 1 || recv(ends[1 - i % 2], &kind, 1, 0) != 1)
                    return EXIT_FAILURE;
        } while ((elapsed_ns = now_ns() - start_ns) < WINDOW_NS);
        printf("%.1f\n", (double)elapsed_ns / packets);
        fflush(stdout);
    }
    return EXIT_SUCCESS;
}
