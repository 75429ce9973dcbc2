/*
 * Mutates requests and feeds them to the server's HTTP code, under the sanitizers. However the
 * bytes are split, the replies must be the same. The client's response parser gets them too.
 */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "common/process.h"
#include "load/response.h"
#include "server/content.h"
#include "server/http.h"
#include "server/options.h"
#include "server/request.h"
#include "server/stats.h"

#define MAX_INPUT_BYTES 20000
#define MAX_OUTPUT_BYTES 20000

struct options options;
_Thread_local struct stats *thread_stats;

static const char *const fragments[] = {
    "GET /bytes/10 HTTP/1.1\r\nHost: a\r\n\r\n",
    "HEAD http://a/bytes/7?x=%41 HTTP/1.0\r\nConnection: te, Keep-Alive\r\n\r\n",
    "POST /echo HTTP/1.1\r\nContent-Length: 5\r\n\r\nhello",
    "POST /echo HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n",
    "GET /%2e%2e/a%20b HTTP/1.1\nConnection: close\n\n",
    "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n0\r\n\r\n",
    "Content-Length: 18446744073709551616\r\n",
    "\r\n",
    "%",
};

static size_t below(size_t limit)
{
    return (size_t)random() % limit;
}

static size_t insert(char *input, size_t size, size_t at, const char *text, size_t text_size)
{
    if (size + text_size > MAX_INPUT_BYTES)
        return size;
    memmove(input + at + text_size, input + at, size - at);
    memcpy(input + at, text, text_size);
    return size + text_size;
}

static size_t generate(char *input)
{
    size_t size = 0;
    for (size_t count = 1 + below(3); count > 0; count--) {
        const char *fragment = fragments[below(COUNT_OF(fragments))];
        size = insert(input, size, size, fragment, strlen(fragment));
    }
    for (size_t count = below(4); count > 0; count--) {
        size_t at = below(size);
        const char *fragment = fragments[below(COUNT_OF(fragments))];
        char run[9000];
        size_t choice = below(20);
        if (choice == 0)
            size = insert(input, size, at, memset(run, input[at], sizeof run), below(sizeof run));
        else if (choice < 3)
            size = at + 1;
        else if (choice < 8)
            size = insert(input, size, at, fragment, strlen(fragment));
        else
            input[at] = (char)below(256);
    }
    return size;
}

static size_t converse(const char *input, size_t size, size_t piece, char *output)
{
    struct http http = {0};
    size_t output_size = 0;
    while (output_size < MAX_OUTPUT_BYTES && http.step != HTTP_CLOSE) {
        size_t count = piece;
        if (http.step == HTTP_RECEIVE) {
            size_t room;
            char *space = http_input(&http, &room);
            assert(room > 0);
            count = count < size ? count : size;
            count = count < room ? count : room;
            memcpy(space, input, count);
            input += count;
            size -= count;
            http_received(&http, count);
        } else if (http.step == HTTP_SEND) {
            struct http_output next = http_output(&http);
            assert(next.size > 0);
            count = count < next.size ? count : next.size;
            count = count < MAX_OUTPUT_BYTES - output_size ? count : MAX_OUTPUT_BYTES - output_size;
            memcpy(output + output_size, next.data, count);
            output_size += count;
            http_sent(&http, count);
        } else {
            http_was_shut_down(&http);
        }
        http_rest(&http);
    }
    http_destroy(&http);
    return output_size;
}

int main(int argc, char **argv)
{
    assert(argc == 3);
    srandom((unsigned)atoi(argv[1]));
    static struct stats stats;
    thread_stats = &stats;
    content_load(NULL);

    long valid = 0, refused = 0;
    for (long round = atol(argv[2]); round > 0; round--) {
        static char buffer[MAX_INPUT_BYTES], whole[MAX_OUTPUT_BYTES], split[MAX_OUTPUT_BYTES];
        size_t size = generate(buffer);
        /* An allocation of the exact size shows up any read past the end. */
        char *input = memcpy(malloc(size), buffer, size);

        struct request request;
        int status = request_parse(input, size, &request);
        assert(status != REQUEST_VALID || (request.head_bytes <= size && request.path[0] == '/'));
        valid += status == REQUEST_VALID;
        refused += status >= 400;

        size_t whole_size = converse(input, size, MAX_INPUT_BYTES, whole);
        size_t split_size = converse(input, size, 1 + below(size / 4 + 1), split);
        assert(whole_size == split_size && memcmp(whole, split, whole_size) == 0);

        response_feed(&(struct response){0}, input, size);
        free(input);
    }
    http_free_spare_buffers();
    printf("%ld %ld\n", valid, refused);
    return 0;
}
