#include "server/http.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "server/content.h"
#include "server/options.h"
#include "server/request.h"
#include "server/stats.h"

/* How much a refused client may go on sending before we stop listening. */
#define MAX_DISCARDED_BYTES (4 << 20)

enum after_reply {
    THEN_NEXT_REQUEST,
    THEN_REQUEST_BODY, /* the reply is only "100 Continue" */
    THEN_CLOSE,
    /* Closing with input unread resets the connection, which can destroy the reply on its way. */
    THEN_DISCARD_INPUT,
};

struct exchange {
    struct exchange *next_spare;
    size_t input_size, request_size, discarded_size;
    size_t front_size, sent_size;
    struct body body;
    size_t body_copied_size;
    bool uses_sendfile, has_continued;
    enum after_reply after_reply;
    char front[8192]; /* the reply's head, and the start of its body, to go in one send */
    char input[MAX_HEAD_BYTES + MAX_BODY_BYTES];
};

static _Thread_local struct exchange *spares;

static size_t smaller(size_t left, size_t right)
{
    return left < right ? left : right;
}

static const char *status_line(int status)
{
    switch (status) {
    case 200:
        return "200 OK";
    case 404:
        return "404 Not Found";
    case 405:
        return "405 Method Not Allowed\r\nAllow: GET, HEAD";
    case 411:
        return "411 Length Required";
    case 413:
        return "413 Content Too Large";
    case 414:
        return "414 URI Too Long";
    case 431:
        return "431 Request Header Fields Too Large";
    case 505:
        return "505 HTTP Version Not Supported";
    default:
        return "400 Bad Request";
    }
}

static void set_head(struct exchange *exchange, int status, size_t length, const char *connection)
{
    exchange->front_size = (size_t)snprintf(exchange->front, sizeof exchange->front,
                                            "HTTP/1.1 %s\r\nContent-Length: %zu\r\n%s\r\n",
                                            status_line(status), length, connection);
}

static void set_body(struct exchange *exchange, struct body body, bool is_cached)
{
    exchange->body = body;
    exchange->uses_sendfile = is_cached && options.sendfile && body.size > 0;
    if (exchange->uses_sendfile || body.size == 0)
        return;
    exchange->body_copied_size = smaller(body.size, sizeof exchange->front - exchange->front_size);
    memcpy(exchange->front + exchange->front_size, body.data, exchange->body_copied_size);
    exchange->front_size += exchange->body_copied_size;
}

static void prepare_reply(struct exchange *exchange, const struct request *request)
{
    struct body body = {0};
    int status = 200;
    bool is_echo = request->method == METHOD_POST && strcmp(request->path, "/echo") == 0;
    if (is_echo)
        body = (struct body){exchange->input + request->head_bytes, request->body_bytes,
                             request->body_bytes};
    else if (request->method != METHOD_GET && request->method != METHOD_HEAD)
        status = 405;
    else if (!content_find(request->path, &body))
        status = 404;

    const char *connection = !request->keep_alive   ? "Connection: close\r\n"
                             : request->is_http_1_0 ? "Connection: keep-alive\r\n"
                                                    : "";
    set_head(exchange, status, status == 200 ? body.size : 0, connection);
    if (status == 200 && request->method != METHOD_HEAD)
        set_body(exchange, body, !is_echo);

    exchange->request_size = request->head_bytes + request->body_bytes;
    if (request->keep_alive)
        exchange->after_reply = THEN_NEXT_REQUEST;
    else if (exchange->input_size > exchange->request_size)
        exchange->after_reply = THEN_DISCARD_INPUT;
    else
        exchange->after_reply = THEN_CLOSE;
}

static enum http_step examine_input(struct exchange *exchange)
{
    struct request request;
    int status = request_parse(exchange->input, exchange->input_size, &request);
    if (status == REQUEST_INCOMPLETE)
        return HTTP_RECEIVE;

    exchange->body.size = exchange->body_copied_size = exchange->sent_size = 0;
    exchange->uses_sendfile = false;
    if (status != REQUEST_VALID) {
        set_head(exchange, status, 0, "Connection: close\r\n");
        exchange->after_reply = THEN_DISCARD_INPUT;
    } else if (exchange->input_size >= request.head_bytes + request.body_bytes) {
        prepare_reply(exchange, &request);
    } else if (request.expects_continue && !exchange->has_continued) {
        strcpy(exchange->front, "HTTP/1.1 100 Continue\r\n\r\n");
        exchange->front_size = strlen(exchange->front);
        exchange->after_reply = THEN_REQUEST_BODY;
    } else {
        return HTTP_RECEIVE;
    }
    return HTTP_SEND;
}

static enum http_step finish_reply(struct exchange *exchange)
{
    exchange->has_continued = exchange->after_reply == THEN_REQUEST_BODY;
    if (exchange->has_continued)
        return HTTP_RECEIVE;
    counter_add(&thread_stats->replies, 1);
    if (exchange->after_reply == THEN_CLOSE)
        return HTTP_CLOSE;
    if (exchange->after_reply == THEN_DISCARD_INPUT)
        return HTTP_SHUT_DOWN;
    exchange->input_size -= exchange->request_size;
    memmove(exchange->input, exchange->input + exchange->request_size, exchange->input_size);
    return examine_input(exchange);
}

static struct exchange *take_exchange(void)
{
    struct exchange *exchange = spares;
    if (exchange)
        spares = exchange->next_spare;
    else
        exchange = malloc(sizeof *exchange);
    if (exchange)
        memset(exchange, 0, offsetof(struct exchange, front));
    return exchange;
}

char *http_input(struct http *http, size_t *room)
{
    if (!http->exchange)
        http->exchange = take_exchange();
    if (!http->exchange)
        return NULL;
    *room = sizeof http->exchange->input - http->exchange->input_size;
    return http->exchange->input + http->exchange->input_size;
}

void http_received(struct http *http, size_t size)
{
    struct exchange *exchange = http->exchange;
    if (size == 0) {
        http->step = HTTP_CLOSE;
    } else if (exchange->after_reply == THEN_DISCARD_INPUT) {
        exchange->discarded_size += size;
        if (exchange->discarded_size > MAX_DISCARDED_BYTES)
            http->step = HTTP_CLOSE;
    } else {
        exchange->input_size += size;
        http->step = examine_input(exchange);
    }
}

struct http_output http_output(const struct http *http)
{
    const struct exchange *exchange = http->exchange;
    if (exchange->sent_size < exchange->front_size)
        return (struct http_output){
            .data = exchange->front + exchange->sent_size,
            .size = exchange->front_size - exchange->sent_size,
            .cached_body_follows = exchange->uses_sendfile,
        };
    const struct body *body = &exchange->body;
    size_t done = exchange->sent_size - exchange->front_size + exchange->body_copied_size;
    size_t offset = done % body->period;
    return (struct http_output){
        .data = body->data + offset,
        .size = smaller(body->size - done, body->period - offset),
        .is_cached_body = exchange->uses_sendfile,
    };
}

bool http_sent(struct http *http, size_t size)
{
    struct exchange *exchange = http->exchange;
    exchange->sent_size += size;
    size_t total = exchange->front_size + exchange->body.size - exchange->body_copied_size;
    if (exchange->sent_size < total)
        return false;
    http->step = finish_reply(exchange);
    return true;
}

void http_was_shut_down(struct http *http)
{
    http->exchange->input_size = 0;
    http->step = HTTP_RECEIVE;
}

void http_rest(struct http *http)
{
    const struct exchange *exchange = http->exchange;
    if (exchange && exchange->input_size == 0 && exchange->after_reply == THEN_NEXT_REQUEST)
        http_destroy(http);
}

void http_destroy(struct http *http)
{
    if (!http->exchange)
        return;
    http->exchange->next_spare = spares;
    spares = http->exchange;
    http->exchange = NULL;
}

void http_free_spare_buffers(void)
{
    while (spares)
        free(take_exchange());
}
