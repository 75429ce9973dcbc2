#include "server/connection.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#ifdef __linux__
#include <sys/sendfile.h>
#endif

#include "server/calls.h"
#include "server/content.h"

/* Keeps one fast client from starving the others. */
#define TRANSFERS_PER_TURN 32

static void handle_failure(struct connection *connection, unsigned direction)
{
    if (errno == EAGAIN)
        connection->ready &= ~direction;
    else if (errno != EINTR)
        connection->http.step = HTTP_CLOSE;
}

static void receive(struct connection *connection)
{
    size_t room;
    char *input = http_input(&connection->http, &room);
    if (!input) {
        connection->http.step = HTTP_CLOSE;
        return;
    }
    ssize_t size = COUNTED(CALL_RECV, recv(connection->fd, input, room, 0));
    if (size < 0) {
        handle_failure(connection, READABLE);
        return;
    }
    if ((size_t)size < room && !(connection->ready & READ_TO_THE_END))
        connection->ready &= ~READABLE;
    http_received(&connection->http, (size_t)size);
}

static void set_cork(struct connection *connection, int corked)
{
    if (connection->is_corked == corked)
        return;
    connection->is_corked = corked;
#ifdef __linux__
    COUNTED(CALL_SETSOCKOPT,
            setsockopt(connection->fd, IPPROTO_TCP, TCP_CORK, &corked, sizeof corked));
#endif
}

static ssize_t send_output(int fd, struct http_output output)
{
#ifdef __linux__
    if (output.is_cached_body) {
        int source = content_descriptor();
        off_t offset = content_offset(output.data);
        return COUNTED(CALL_SENDFILE, sendfile(fd, source, &offset, output.size));
    }
#endif
    return COUNTED(CALL_SEND, send(fd, output.data, output.size, 0));
}

static void transmit(struct connection *connection)
{
    struct http_output output = http_output(&connection->http);
    if (output.cached_body_follows)
        set_cork(connection, true);
    ssize_t size = send_output(connection->fd, output);
    if (size < 0)
        handle_failure(connection, WRITABLE);
    else if (http_sent(&connection->http, (size_t)size))
        set_cork(connection, false);
}

unsigned connection_advance(struct connection *connection)
{
    struct http *http = &connection->http;
    for (int transfers = 0; http->step != HTTP_CLOSE; transfers++) {
        if (http->step == HTTP_SHUT_DOWN) {
            COUNTED(CALL_SHUTDOWN, shutdown(connection->fd, SHUT_WR));
            http_was_shut_down(http);
        }
        unsigned needed = http->step == HTTP_RECEIVE ? READABLE : WRITABLE;
        if (!(connection->ready & needed) || transfers == TRANSFERS_PER_TURN) {
            http_rest(http);
            return needed;
        }
        if (needed == READABLE)
            receive(connection);
        else
            transmit(connection);
    }
    return 0;
}

void connection_close(struct connection *connection, struct worker *worker)
{
    http_destroy(&connection->http);
    worker_close(worker, connection->fd);
}
