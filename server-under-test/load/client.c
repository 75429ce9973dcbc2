#include "load/client.h"

#include <errno.h>
#include <sys/socket.h>

#include "load/sockets.h"
#include "load/workload.h"

void client_finish(struct client *client, enum outcome outcome)
{
    bool was_answered = outcome == OUTCOME_REPLY || outcome == OUTCOME_STATUS;
    client->session_remaining = was_answered ? client->session_remaining - 1 : 0;
    if (client->session_remaining == 0 || client->response.closes)
        socket_close(&client->socket);
    client->is_busy = false;
    client->on_done(client, outcome);
}

/* Returns 0 or an error number. */
static int send_request(struct client *client)
{
    char request[MAX_REQUEST_BYTES];
    size_t size = workload_format(client->pick, client->session_remaining == 1, request);
    ssize_t sent =
        send(client->socket.fd, request + client->sent_size, size - client->sent_size, 0);
    if (sent < 0 && errno != EAGAIN)
        return errno;
    if (sent > 0)
        client->sent_size += (size_t)sent;
    bool must_write = client->sent_size < size;
    if (must_write == (client->socket.direction == WATCHING_WRITES))
        return 0;
    return poller_watch(&client->socket, must_write) ? 0 : errno;
}

static void receive_response(struct client *client)
{
    static char data[1 << 17];
    struct response *response = &client->response;
    ssize_t size = recv(client->socket.fd, data, sizeof data, 0);
    if (size < 0 && errno == EAGAIN)
        return;
    if (!client->is_busy) {
        /* The server has closed a connection between requests. The next one opens another. */
        socket_close(&client->socket);
        return;
    }
    if (size > 0)
        response_feed(response, data, (size_t)size);
    else if (size == 0 && response->state == RESPONSE_BODY_UNTIL_CLOSE)
        response->state = RESPONSE_COMPLETE;

    if (response->state == RESPONSE_COMPLETE)
        client_finish(client, response->status < 400 ? OUTCOME_REPLY : OUTCOME_STATUS);
    else if (response->state == RESPONSE_MALFORMED)
        client_finish(client, OUTCOME_MALFORMED);
    else if (size <= 0)
        client_finish(client, size == 0 ? OUTCOME_RESET : outcome_of_error(errno));
}

static void on_ready(struct watched *socket)
{
    struct client *client = (struct client *)socket;
    if (socket->direction == WATCHING_READS) {
        receive_response(client);
        return;
    }
    int error = 0;
    if (client->is_connecting) {
        client->is_connecting = false;
        error = socket_finish_connecting(socket);
        results.connections += !error && client->is_measured;
    }
    if (!error)
        error = send_request(client);
    if (error)
        client_finish(client, outcome_of_error(error));
}

void client_init(struct client *client, void (*on_done)(struct client *, enum outcome))
{
    *client = (struct client){.socket = {.fd = -1, .on_ready = on_ready}, .on_done = on_done};
}

int client_start(struct client *client)
{
    if (client->session_remaining == 0)
        client->session_remaining = workload_next_session_length();
    client->pick = workload_pick();
    client->sent_size = 0;
    client->response = (struct response){0};
    client->is_connecting = client->socket.fd < 0;
    int error = client->is_connecting ? socket_open(&client->socket) : send_request(client);
    client->is_busy = !error;
    if (error) {
        socket_close(&client->socket);
        client->session_remaining = 0;
    }
    return error;
}
