#include "load/workload.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/process.h"
#include "load/options.h"

/* The file set of loopprof/lab/specweb.py. */
enum {
    DIRECTORIES = 10,
    CLASSES = 4,
    SIZES = 9,
};

#define ECHO_BODY                                                                                  \
    "{\"message\":\"0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef\"}"

struct workload {
    const char *name;
    const char *path; /* NULL: drawn from the file set */
    const char *body;
    double session_length; /* 0: persistent in a closed loop, one request in an open loop */
};

static const struct workload workloads[] = {
    {"one-byte", .path = "/bytes/1"},
    /* With the reference server's 60 bytes of head, this fills a 1,448-byte Ethernet segment. */
    {"one-packet", .path = "/bytes/1388", .session_length = 1},
    {"6kb", .path = "/bytes/6144"},
    {"echo", .path = "/echo", .body = ECHO_BODY},
    {"specweb", .session_length = 7.2},
};

static struct workload chosen;
/* A fixed seed: every run asks for the same sequence. */
static unsigned short random_state[3] = {1, 2, 3};

static struct workload find_workload(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(workloads); i++)
        if (strcmp(workloads[i].name, name) == 0)
            return workloads[i];
    fail_usage("there is no workload '%s'. Choose one-byte, one-packet, 6kb, echo or specweb.",
               name);
}

void workload_init(void)
{
    bool has_path = *options.path != '\0';
    if (options.workload)
        chosen = find_workload(options.workload);
    else
        chosen = has_path ? (struct workload){"url", .path = options.path} : workloads[0];
    if (has_path && !chosen.path)
        fail_usage("the specweb workload chooses its own paths. Take %s off the URL.",
                   options.path);
    if (has_path)
        chosen.path = options.path;

    bool is_spread = options.rate > 0 && options.connections > 0;
    if (options.requests_per_connection)
        chosen.session_length = (double)options.requests_per_connection;
    else if (is_spread)
        chosen.session_length = 0;
    else if (options.rate > 0 && chosen.session_length == 0)
        chosen.session_length = 1;
}

const char *workload_name(void)
{
    return chosen.name;
}

double workload_mean_session_length(void)
{
    return chosen.session_length;
}

long workload_next_session_length(void)
{
    static double owed = 0.5;
    if (chosen.session_length == 0)
        return UNLIMITED;
    owed += chosen.session_length;
    long length = (long)owed;
    owed -= (double)length;
    return length;
}

static unsigned draw(const double *weights, unsigned count)
{
    double total = 0;
    for (unsigned i = 0; i < count; i++)
        total += weights[i];
    double remaining = erand48(random_state) * total;
    unsigned index = 0;
    while (index < count - 1 && (remaining -= weights[index]) >= 0)
        index++;
    return index;
}

unsigned workload_pick(void)
{
    if (chosen.path)
        return 0;
    static const double class_percent[CLASSES] = {35, 50, 14, 1};
    double zipf[DIRECTORIES];
    for (int rank = 1; rank <= DIRECTORIES; rank++)
        zipf[rank - 1] = 1.0 / rank;
    unsigned directory = draw(zipf, DIRECTORIES);
    unsigned size_class = draw(class_percent, CLASSES);
    return (directory * CLASSES + size_class) * SIZES + (unsigned)(erand48(random_state) * SIZES);
}

size_t workload_format(unsigned pick, bool is_last, char request[MAX_REQUEST_BYTES])
{
    char file[64];
    if (!chosen.path)
        snprintf(file, sizeof file, "/dir%u/class%u_%u", pick / SIZES / CLASSES,
                 pick / SIZES % CLASSES, pick % SIZES + 1);
    const char *connection = is_last ? "Connection: close\r\n" : "";
    if (chosen.body)
        return (size_t)snprintf(request, MAX_REQUEST_BYTES,
                                "POST %s HTTP/1.1\r\nHost: %s\r\n%s"
                                "Content-Type: application/json\r\nContent-Length: %zu\r\n\r\n%s",
                                chosen.path, options.authority, connection, strlen(chosen.body),
                                chosen.body);
    return (size_t)snprintf(request, MAX_REQUEST_BYTES, "GET %s HTTP/1.1\r\nHost: %s\r\n%s\r\n",
                            chosen.path ? chosen.path : file, options.authority, connection);
}
