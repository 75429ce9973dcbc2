#include "server/request.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct text {
    const char *start;
    size_t size;
};

static bool equals(struct text text, const char *word)
{
    return text.size == strlen(word) && memcmp(text.start, word, text.size) == 0;
}

static bool equals_any_case(struct text text, const char *word)
{
    return text.size == strlen(word) && strncasecmp(text.start, word, text.size) == 0;
}

static struct text skip(struct text text, size_t count)
{
    return (struct text){text.start + count, text.size - count};
}

/* Moves what precedes the separator from `rest` to `piece`. With no separator, all of it moves. */
static bool split(struct text *rest, char separator, struct text *piece)
{
    const char *found = memchr(rest->start, separator, rest->size);
    *piece = (struct text){rest->start, found ? (size_t)(found - rest->start) : rest->size};
    *rest = skip(*rest, piece->size + (found != NULL));
    return found != NULL;
}

static bool next_line(struct text *rest, struct text *line)
{
    bool complete = split(rest, '\n', line);
    if (line->size > 0 && line->start[line->size - 1] == '\r')
        line->size--;
    return complete;
}

static struct text trim(struct text text)
{
    while (text.size > 0 && isblank((unsigned char)text.start[0]))
        text = skip(text, 1);
    while (text.size > 0 && isblank((unsigned char)text.start[text.size - 1]))
        text.size--;
    return text;
}

static bool is_token(struct text text)
{
    for (size_t i = 0; i < text.size; i++)
        if (text.start[i] <= ' ' || text.start[i] > '~')
            return false;
    return text.size > 0;
}

static int decode_path(struct text target, char *path)
{
    const size_t scheme_size = strlen("http://");
    if (target.size > scheme_size && strncasecmp(target.start, "http://", scheme_size) == 0) {
        struct text host;
        target = skip(target, scheme_size);
        split(&target, '/', &host);
    } else if (target.size > 0 && target.start[0] == '/') {
        target = skip(target, 1);
    } else {
        return 400;
    }

    size_t size = 0;
    path[size++] = '/';
    for (size_t i = 0; i < target.size && target.start[i] != '?'; i++) {
        char byte = target.start[i];
        if (byte == '%') {
            if (i + 2 >= target.size)
                return 400;
            char digits[] = {target.start[i + 1], target.start[i + 2], '\0'};
            if (!isxdigit((unsigned char)digits[0]) || !isxdigit((unsigned char)digits[1]))
                return 400;
            byte = (char)strtol(digits, NULL, 16);
            i += 2;
        }
        if (iscntrl((unsigned char)byte))
            return 400;
        if (size == MAX_PATH_BYTES - 1)
            return 414;
        path[size++] = byte;
    }
    path[size] = '\0';
    return REQUEST_VALID;
}

static int parse_request_line(struct text line, struct request *request)
{
    struct text method, target;
    if (!split(&line, ' ', &method) || !split(&line, ' ', &target) || !is_token(method))
        return 400;
    request->is_http_1_0 = equals(line, "HTTP/1.0");
    if (!request->is_http_1_0 && !equals(line, "HTTP/1.1"))
        return line.size > 5 && memcmp(line.start, "HTTP/", 5) == 0 ? 505 : 400;
    request->keep_alive = !request->is_http_1_0;
    request->method = equals(method, "GET")    ? METHOD_GET
                      : equals(method, "HEAD") ? METHOD_HEAD
                      : equals(method, "POST") ? METHOD_POST
                                               : METHOD_OTHER;
    return decode_path(target, request->path);
}

static int parse_content_length(struct text value, size_t *bytes)
{
    *bytes = 0;
    for (size_t i = 0; i < value.size; i++) {
        if (!isdigit((unsigned char)value.start[i]))
            return 400;
        *bytes = *bytes * 10 + (size_t)(value.start[i] - '0');
        if (*bytes > MAX_BODY_BYTES)
            return 413;
    }
    return value.size > 0 ? REQUEST_VALID : 400;
}

static void parse_connection(struct text value, struct request *request)
{
    while (value.size > 0) {
        struct text option;
        split(&value, ',', &option);
        if (equals_any_case(trim(option), "close")) {
            request->keep_alive = false;
            return;
        }
        if (equals_any_case(trim(option), "keep-alive"))
            request->keep_alive = true;
    }
}

static int parse_header(struct text line, struct request *request, bool *has_length)
{
    struct text name;
    if (!split(&line, ':', &name) || !is_token(name))
        return 400;
    struct text value = trim(line);
    if (equals_any_case(name, "Content-Length")) {
        if (*has_length)
            return 400;
        *has_length = true;
        return parse_content_length(value, &request->body_bytes);
    }
    if (equals_any_case(name, "Transfer-Encoding"))
        return 411;
    if (equals_any_case(name, "Connection"))
        parse_connection(value, request);
    else if (equals_any_case(name, "Expect"))
        request->expects_continue = !request->is_http_1_0 && equals_any_case(value, "100-continue");
    return REQUEST_VALID;
}

int request_parse(const char *data, size_t size, struct request *request)
{
    bool is_full = size >= MAX_HEAD_BYTES, has_length = false;
    struct text rest = {data, is_full ? MAX_HEAD_BYTES : size}, line;
    request->body_bytes = 0;
    request->expects_continue = false;

    /* Some clients end a body with a line break that they do not count. */
    do {
        if (!next_line(&rest, &line))
            return is_full ? 414 : REQUEST_INCOMPLETE;
    } while (line.size == 0);

    int status = parse_request_line(line, request);
    while (status == REQUEST_VALID) {
        if (!next_line(&rest, &line))
            return is_full ? 431 : REQUEST_INCOMPLETE;
        if (line.size == 0)
            break;
        status = parse_header(line, request, &has_length);
    }
    request->head_bytes = (size_t)(rest.start - data);
    return status;
}
