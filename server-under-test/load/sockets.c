#include "load/sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/process.h"
#include "load/options.h"

static bool has_ever_connected;

/* A server that goes away is a result. One that was never there is a mistake. */
static int check_reachable(int error)
{
    if (!has_ever_connected &&
        (error == ECONNREFUSED || error == ENETUNREACH || error == EHOSTUNREACH))
        fail("cannot connect to %s: %s. Start the server first, or check the URL.",
             options.authority, strerror(error));
    return error;
}

int socket_open(struct watched *watched)
{
    const struct addrinfo *address = options.address;
    watched->direction = WATCHING_NOTHING;
    watched->fd = socket(address->ai_family, SOCK_STREAM, 0);
    if (watched->fd < 0 || fcntl(watched->fd, F_SETFL, O_NONBLOCK) < 0 ||
        (connect(watched->fd, address->ai_addr, address->ai_addrlen) < 0 && errno != EINPROGRESS) ||
        !poller_watch(watched, true)) {
        int error = errno;
        socket_close(watched);
        return check_reachable(error);
    }
    return 0;
}

int socket_finish_connecting(struct watched *watched)
{
    int error = 0;
    socklen_t size = sizeof error;
    getsockopt(watched->fd, SOL_SOCKET, SO_ERROR, &error, &size);
    if (error)
        return check_reachable(error);
    has_ever_connected = true;
    return poller_watch(watched, false) ? 0 : errno;
}

void socket_close(struct watched *watched)
{
    if (watched->fd >= 0)
        close(watched->fd);
    watched->fd = -1;
    watched->direction = WATCHING_NOTHING;
}
