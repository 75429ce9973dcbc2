#include "load/response.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const char *after_prefix(const char *line, const char *prefix)
{
    return strncmp(line, prefix, strlen(prefix)) == 0 ? line + strlen(prefix) : NULL;
}

static bool parse_size(const char *text, int base, uint64_t *size)
{
    text += strspn(text, " \t");
    char *end;
    *size = strtoull(text, &end, base);
    return isxdigit((unsigned char)*text) && end != text;
}

static enum response_state read_status_line(struct response *response)
{
    const char *rest = after_prefix(response->line, "http/1.");
    if (!rest || !isdigit((unsigned char)rest[0]) || rest[1] != ' ')
        return RESPONSE_MALFORMED;
    long status = strtol(rest + 2, NULL, 10);
    if (status < 100 || status > 599)
        return RESPONSE_MALFORMED;
    response->status = (int)status;
    response->closes = rest[0] == '0';
    return RESPONSE_HEADERS;
}

static enum response_state begin_body(struct response *response)
{
    if (response->status < 200)
        return RESPONSE_STATUS_LINE;
    if (response->status == 204 || response->status == 304)
        return RESPONSE_COMPLETE;
    if (response->is_chunked)
        return RESPONSE_CHUNK_SIZE;
    if (response->has_length)
        return response->remaining_bytes ? RESPONSE_BODY : RESPONSE_COMPLETE;
    response->closes = true;
    response->remaining_bytes = UINT64_MAX;
    return RESPONSE_BODY_UNTIL_CLOSE;
}

static enum response_state read_header(struct response *response)
{
    const char *value;
    if ((value = after_prefix(response->line, "content-length:"))) {
        response->has_length = true;
        if (!parse_size(value, 10, &response->remaining_bytes))
            return RESPONSE_MALFORMED;
    } else if ((value = after_prefix(response->line, "transfer-encoding:"))) {
        response->is_chunked = strstr(value, "chunked");
    } else if ((value = after_prefix(response->line, "connection:"))) {
        response->closes =
            strstr(value, "close") || (response->closes && !strstr(value, "keep-alive"));
    }
    return RESPONSE_HEADERS;
}

static enum response_state read_line(struct response *response)
{
    bool is_empty = response->line_size == 0;
    switch (response->state) {
    case RESPONSE_STATUS_LINE:
        return read_status_line(response);
    case RESPONSE_HEADERS:
        return is_empty ? begin_body(response) : read_header(response);
    case RESPONSE_CHUNK_SIZE:
        if (!parse_size(response->line, 16, &response->remaining_bytes))
            return RESPONSE_MALFORMED;
        return response->remaining_bytes ? RESPONSE_CHUNK : RESPONSE_TRAILERS;
    case RESPONSE_CHUNK_END:
        return is_empty ? RESPONSE_CHUNK_SIZE : RESPONSE_MALFORMED;
    case RESPONSE_TRAILERS:
        return is_empty ? RESPONSE_COMPLETE : RESPONSE_TRAILERS;
    default:
        return RESPONSE_MALFORMED;
    }
}

static void feed_line_byte(struct response *response, char byte)
{
    if (byte == '\n') {
        response->line[response->line_size] = '\0';
        response->state = read_line(response);
        response->line_size = 0;
    } else if (byte != '\r' && response->line_size < sizeof response->line - 1) {
        response->line[response->line_size++] = (char)tolower((unsigned char)byte);
    }
}

static size_t skip_body(struct response *response, size_t available)
{
    size_t size = available < response->remaining_bytes ? available : response->remaining_bytes;
    response->remaining_bytes -= size;
    response->body_bytes += size;
    if (response->remaining_bytes == 0)
        response->state =
            response->state == RESPONSE_CHUNK ? RESPONSE_CHUNK_END : RESPONSE_COMPLETE;
    return size;
}

void response_feed(struct response *response, const char *data, size_t size)
{
    for (size_t used = 0; used < size;) {
        switch (response->state) {
        case RESPONSE_BODY:
        case RESPONSE_BODY_UNTIL_CLOSE:
        case RESPONSE_CHUNK:
            used += skip_body(response, size - used);
            break;
        case RESPONSE_COMPLETE: /* we never pipeline, so nothing may follow */
        case RESPONSE_MALFORMED:
            response->state = RESPONSE_MALFORMED;
            return;
        default:
            feed_line_byte(response, data[used++]);
        }
    }
}
