/* One simulated client: a connection, and at most one request under way on it. */
#pragma once

#include "load/poller.h"
#include "load/response.h"
#include "load/results.h"

struct client {
    struct watched socket;
    bool is_busy, is_connecting;
    bool is_measured; /* the request was due after the warm-up */
    uint64_t due_ns;
    long session_remaining; /* requests left on this connection, the current one included */
    unsigned pick;
    size_t sent_size;
    struct response response;
    /* Called from the poller, once for each request that client_start began. */
    void (*on_done)(struct client *client, enum outcome outcome);
};

void client_init(struct client *client, void (*on_done)(struct client *, enum outcome));
/* Begins a request, connecting if need be. Returns 0, or an error number with nothing begun. */
int client_start(struct client *client);
/* Ends the request under way, and calls `on_done`. */
void client_finish(struct client *client, enum outcome outcome);
