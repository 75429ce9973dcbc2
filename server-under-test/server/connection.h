/* Moves a connection's bytes with ordinary socket calls, blocking or not. */
#pragma once

#include "server/http.h"
#include "server/worker.h"

struct connection {
    int fd;
    unsigned ready; /* READABLE and WRITABLE, as far as is known */
    bool is_corked;
    struct http http;
};

/*
 * Transfers while the socket is ready, for a bounded turn. Returns what the connection needs next,
 * READABLE or WRITABLE, or 0 when it is over. If `ready` still has that bit, the turn ran out.
 */
unsigned connection_advance(struct connection *connection);
void connection_close(struct connection *connection, struct worker *worker);
