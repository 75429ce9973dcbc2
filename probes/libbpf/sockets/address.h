#pragma once

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

enum {
    ADDRESS_BYTES = INET6_ADDRSTRLEN + sizeof "[]:65535"
};

/* An abstract name begins with a zero byte, and may have more. Each is shown as @, as ss does. */
static inline void format_unix_name(char *text, const void *name, size_t size)
{
    const char *bytes = name;
    size_t length = strnlen(bytes, size);
    if (!length)
        for (length = size; length && !bytes[length - 1];)
            length--;
    for (size_t i = 0; i < length; i++)
        text[i] = bytes[i] ?: '@';
    text[length] = '\0';
}

static inline void format_address(char text[ADDRESS_BYTES], int family, const void *address,
                                  unsigned port)
{
    char host[INET6_ADDRSTRLEN];
    inet_ntop(family, address, host, sizeof host);
    snprintf(text, ADDRESS_BYTES, family == AF_INET6 ? "[%s]:%u" : "%s:%u", host, port & 0xffff);
}
