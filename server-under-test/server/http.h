/* One connection's side of HTTP. It says what to transfer next, and transfers nothing itself. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum http_step {
    HTTP_RECEIVE,
    HTTP_SEND,
    HTTP_SHUT_DOWN,
    HTTP_CLOSE,
};

/* All zeros is a new connection. */
struct http {
    enum http_step step;
    struct exchange *exchange; /* the buffers, held only while a request is under way */
};

struct http_output {
    const char *data;
    size_t size;
    bool is_cached_body; /* lies in the content cache, for sendfile */
    bool cached_body_follows;
};

/* Where to receive. NULL means that memory has run out. */
char *http_input(struct http *http, size_t *room);
/* Takes 0 for the end of the stream. */
void http_received(struct http *http, size_t size);

struct http_output http_output(const struct http *http);
/* Returns whether that completed a reply. */
bool http_sent(struct http *http, size_t size);

void http_was_shut_down(struct http *http);

/* Gives back the buffers if they hold nothing, so that an idle connection costs no memory. */
void http_rest(struct http *http);
void http_destroy(struct http *http);
/* A thread calls this before it ends. */
void http_free_spare_buffers(void);
