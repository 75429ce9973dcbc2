#pragma once

#include <netdb.h>

/* Resolves HOST:PORT or [HOST]:PORT, or exits. `default_port` may be NULL, to demand a port. */
struct addrinfo *address_resolve(const char *text, const char *default_port);
