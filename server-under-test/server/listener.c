#include "server/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>

#include "common/address.h"
#include "common/process.h"
#include "server/options.h"

/* FreeBSD's plain SO_REUSEPORT does not spread connections. */
#ifdef SO_REUSEPORT_LB
#define SHARE_PORT SO_REUSEPORT_LB
#else
#define SHARE_PORT SO_REUSEPORT
#endif

static bool enable(int fd, int level, int option)
{
    int on = 1;
    return setsockopt(fd, level, option, &on, sizeof on) == 0;
}

static int open_listener(struct addrinfo *address)
{
    int fd = socket(address->ai_family, SOCK_STREAM, 0);
    /* Connections inherit TCP_NODELAY, which saves a call on each. */
    if (fd < 0 || !enable(fd, SOL_SOCKET, SO_REUSEADDR) || !enable(fd, IPPROTO_TCP, TCP_NODELAY) ||
        (options.reuse_port && !enable(fd, SOL_SOCKET, SHARE_PORT)) ||
        fcntl(fd, F_SETFL, O_NONBLOCK) < 0 || bind(fd, address->ai_addr, address->ai_addrlen) < 0 ||
        listen(fd, (int)options.backlog) < 0)
        fail("cannot listen on %s: %s. Choose another --listen address; port 0 takes a free port.",
             options.listen, strerror(errno));
    /* After port 0, the other workers must bind the port that this one got. */
    getsockname(fd, address->ai_addr, &address->ai_addrlen);
    return fd;
}

void listeners_open(struct worker *workers)
{
    struct addrinfo *address = address_resolve(options.listen, NULL);
    for (long i = 0; i < options.workers; i++)
        workers[i].listener =
            i == 0 || options.reuse_port ? open_listener(address) : workers[0].listener;
}

void listener_announce(int listener)
{
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    char host[NI_MAXHOST], port[NI_MAXSERV];
    getsockname(listener, (struct sockaddr *)&address, &size);
    getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    fprintf(stderr,
            address.ss_family == AF_INET6 ? "listening on [%s]:%s\n" : "listening on %s:%s\n", host,
            port);
}
