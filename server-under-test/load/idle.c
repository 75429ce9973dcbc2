#include "load/idle.h"

#include <errno.h>
#include <sys/socket.h>

#include "common/clock.h"
#include "common/process.h"
#include "load/options.h"
#include "load/sockets.h"

/* A burst larger than the server's backlog is dropped, and TCP retries only after a second. */
#define MAX_CONNECTING 32
#define CONNECT_PATIENCE_NS (250 * NS_PER_MS)
#define LEAST_PATIENCE_NS (10 * NS_PER_MS)

struct attempt {
    struct watched *socket;
    uint64_t started_ns;
};

static struct watched *sockets;
static struct watched **closed; /* a stack */
static long wanted_count, closed_count, open_count, closed_by_server;
static struct attempt attempts[MAX_CONNECTING];
static uint64_t next_burst_ns, patience_ns = CONNECT_PATIENCE_NS;

/* A client that only holds connections need not spare the server, so it retries drops sooner. */
static void learn_round_trip(uint64_t round_trip_ns)
{
    uint64_t enough_ns = LEAST_PATIENCE_NS + 8 * round_trip_ns;
    if (options.idle_only && enough_ns < patience_ns)
        patience_ns = enough_ns;
}

static void put_back(struct watched *socket)
{
    socket_close(socket);
    closed[closed_count++] = socket;
}

static void on_ready(struct watched *socket)
{
    if (socket->direction == WATCHING_WRITES) {
        for (int i = 0; i < MAX_CONNECTING; i++) {
            if (attempts[i].socket == socket) {
                attempts[i].socket = NULL;
                learn_round_trip(now_ns() - attempts[i].started_ns);
            }
        }
        if (socket_finish_connecting(socket) == 0)
            open_count++;
        else
            put_back(socket);
        return;
    }
    char ignored[1024];
    ssize_t size = recv(socket->fd, ignored, sizeof ignored, 0);
    if (size == 0 || (size < 0 && errno != EAGAIN)) {
        open_count--;
        closed_by_server++;
        put_back(socket);
    }
}

void idle_init(long count)
{
    wanted_count = count;
    sockets = allocate(count + 1, sizeof *sockets);
    closed = allocate(count + 1, sizeof *closed);
    for (long i = 0; i < count; i++) {
        sockets[i] = (struct watched){.fd = -1, .on_ready = on_ready};
        put_back(&sockets[i]);
    }
}

void idle_hand_over(struct watched *owner)
{
    const struct watched *socket = &sockets[--wanted_count];
    open_count--;
    owner->fd = socket->fd;
    owner->direction = socket->direction;
    if (!poller_watch(owner, false))
        socket_close(owner);
}

void idle_replenish(uint64_t time_ns)
{
    if (open_count == wanted_count || time_ns < next_burst_ns)
        return;
    next_burst_ns = time_ns + NS_PER_MS;
    for (struct attempt *attempt = attempts; attempt < attempts + MAX_CONNECTING; attempt++) {
        if (attempt->socket && time_ns - attempt->started_ns > patience_ns) {
            put_back(attempt->socket);
            attempt->socket = NULL;
        }
        if (!attempt->socket && closed_count > 0 && socket_open(closed[closed_count - 1]) == 0)
            *attempt = (struct attempt){closed[--closed_count], time_ns};
    }
}

long idle_open_count(void)
{
    return open_count;
}

long idle_closed_count(void)
{
    return closed_by_server;
}
