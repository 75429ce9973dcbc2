/* Follows an HTTP/1.x response as it streams past, keeping almost none of it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum response_state {
    RESPONSE_STATUS_LINE,
    RESPONSE_HEADERS,
    RESPONSE_BODY,
    RESPONSE_BODY_UNTIL_CLOSE,
    RESPONSE_CHUNK_SIZE,
    RESPONSE_CHUNK,
    RESPONSE_CHUNK_END,
    RESPONSE_TRAILERS,
    RESPONSE_COMPLETE,
    RESPONSE_MALFORMED,
};

/* All zeros is a response not yet begun. */
struct response {
    enum response_state state;
    int status;
    bool closes, has_length, is_chunked;
    uint64_t remaining_bytes, body_bytes;
    size_t line_size;
    char line[64]; /* the start of the current line, in lower case */
};

void response_feed(struct response *response, const char *data, size_t size);
