#pragma once

#include "load/poller.h"

/* Starts to connect to the server, and watches for the outcome. Returns 0 or an error number. */
int socket_open(struct watched *watched);
/* Takes that outcome, and watches for input if it is good. Returns 0 or an error number. */
int socket_finish_connecting(struct watched *watched);
/* Does nothing to a socket that is already closed. */
void socket_close(struct watched *watched);
