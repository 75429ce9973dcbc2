#include "load/options.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "common/address.h"
#include "common/clock.h"
#include "common/process.h"

#define DEFAULT_CONNECTIONS 16
#define DEFAULT_DURATION_S 10
#define MAX_DURATION_S 86400
#define MAX_URL_BYTES 1024

struct options options = {.requests = UNLIMITED, .cpu = -1};

static void check_fits_request(const char *text)
{
    if (strlen(text) > MAX_URL_BYTES || strpbrk(text, " \t\r\n"))
        fail_usage("the URL must be at most %d bytes, with any space written as %%20.",
                   MAX_URL_BYTES);
}

static void parse_url(const char *url)
{
    bool has_scheme = strncasecmp(url, "http://", strlen("http://")) == 0;
    const char *authority = has_scheme ? url + strlen("http://") : url;
    int authority_size = (int)strcspn(authority, "/");
    if (authority_size == 0 || (!has_scheme && strstr(url, "://")))
        fail_usage("'%s' is not a plain HTTP address. Write it like http://127.0.0.1:8080.", url);
    check_fits_request(url);
    snprintf(options.authority, sizeof options.authority, "%.*s", authority_size, authority);
    /* Beside --workload, a lone slash only ends the address. */
    const char *path = authority + authority_size;
    if (!options.path)
        options.path = options.workload && strcmp(path, "/") == 0 ? "" : path;
    check_fits_request(options.path);
    options.address = address_resolve(options.authority, "80");
}

void options_parse(int argc, char **argv)
{
    const char *url = "";
    double duration_s = 0, warmup_s = 0, timeout_s = 5;
    const struct flag flags[] = {
        {"url", .text = &url},
        {"path", .text = &options.path},
        {"workload", .text = &options.workload},
        {"rate", .number = &options.rate, .min = 0.01, .max = 1e7},
        {"connections", .whole = &options.connections, .min = 1, .max = 1e6},
        {"requests-per-connection", .whole = &options.requests_per_connection, .min = 1,
         .max = 1e9},
        {"idle", .whole = &options.idle, .min = 0, .max = 1e6},
        {"requests", .whole = &options.requests, .min = 1, .max = 1e12},
        {"duration", .number = &duration_s, .min = 0.001, .max = MAX_DURATION_S},
        {"warmup", .number = &warmup_s, .min = 0, .max = MAX_DURATION_S},
        {"timeout", .number = &timeout_s, .min = 0.001, .max = 3600},
        {"cpu", .whole = &options.cpu, .min = 0, .max = 1023},
        {"idle-only", .present = &options.idle_only},
        {"exit-with-stdin", .present = &options.exit_with_stdin},
    };
    flags_parse(argc, argv, flags, COUNT_OF(flags));
    parse_url(url);
    if (options.rate == 0 && options.connections == 0)
        options.connections = DEFAULT_CONNECTIONS;
    if (duration_s == 0)
        duration_s = options.requests == UNLIMITED ? DEFAULT_DURATION_S : MAX_DURATION_S;
    options.duration_ns = (uint64_t)(duration_s * NS_PER_S);
    options.warmup_ns = (uint64_t)(warmup_s * NS_PER_S);
    options.timeout_ns = (uint64_t)(timeout_s * NS_PER_S);
}
