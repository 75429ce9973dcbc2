/*
 * packet_timer ID...: takes hold of the network's two among the probe's programs. For each of the
 * bytes t (TCP), u (Unix stream) and d (UDP) on standard input, it passes packets to and fro for a
 * millisecond, and prints the nanoseconds for each, with its send and its receive. A digit says how
 * many of the programs are to be attached.
 */
#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <stdio.h>
#include <string.h>

#include "../../tests/targets/gate.h"

enum {
    WINDOW_NS = 1000000,
    PROGRAMS = 2,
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

static int program_named(const char *name, char **ids)
{
    for (; *ids; ids++) {
        struct bpf_prog_info info = {0};
        int fd = bpf_prog_get_fd_by_id(atoi(*ids));
        if (!bpf_obj_get_info_by_fd(fd, &info, &(__u32){sizeof info}) && !strcmp(info.name, name))
            return fd;
        close(fd);
    }
    exit(EXIT_FAILURE);
}

static void attach(const int programs[PROGRAMS], int wanted)
{
    static int links[PROGRAMS], attached;
    while (attached > wanted)
        close(links[--attached]);
    for (; attached < wanted && attached < PROGRAMS; attached++)
        if ((links[attached] = bpf_raw_tracepoint_open(NULL, programs[attached])) < 0)
            exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return 2;
    int programs[] = {program_named("on_segment", argv + 1),
                      program_named("on_data_ready", argv + 1)};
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
        if (kind >= '0' && kind <= '9')
            attach(programs, kind - '0');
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
