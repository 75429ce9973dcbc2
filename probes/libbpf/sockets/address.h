#pragma once

#include <arpa/inet.h>
#include <stdio.h>

enum {
    ADDRESS_BYTES = INET6_ADDRSTRLEN + sizeof "[]:65535"
};

static inline void format_address(char text[ADDRESS_BYTES], int family, const void *address,
                                  unsigned port)
{
    char host[INET6_ADDRSTRLEN];
    inet_ntop(family, address, host, sizeof host);
    snprintf(text, ADDRESS_BYTES, family == AF_INET6 ? "[%s]:%u" : "%s:%u", host, port & 0xffff);
}
