/* Parses the head of an HTTP/1.x request. Pure: no state, no calls, no allocation. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
    MAX_HEAD_BYTES = 8192,
    MAX_BODY_BYTES = 65536,
    MAX_PATH_BYTES = 1024,
};

enum method {
    METHOD_GET,
    METHOD_HEAD,
    METHOD_POST,
    METHOD_OTHER,
};

struct request {
    enum method method;
    bool is_http_1_0;
    bool keep_alive;
    bool expects_continue;
    size_t head_bytes;
    size_t body_bytes;
    char path[MAX_PATH_BYTES]; /* decoded, without the query */
};

enum {
    REQUEST_INCOMPLETE = 0,
    REQUEST_VALID = 200,
};

/* Returns one of the two values above, or the HTTP status with which to refuse the request. */
int request_parse(const char *data, size_t size, struct request *request);
