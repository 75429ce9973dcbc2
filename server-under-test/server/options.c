#include "server/options.h"

#include "common/process.h"
#include "server/mechanism.h"

struct options options = {
    .listen = "127.0.0.1:8080",
    .accept_limit = UNLIMITED,
    .backlog = 4096,
    .max_connections = UNLIMITED,
    .workers = 1,
    .threads = 2000,
    .first_cpu = -1,
};

void options_parse(int argc, char **argv)
{
    const char *mechanism = NULL;
    const double unlimited = (double)UNLIMITED;
    const struct flag flags[] = {
        {"mechanism", .text = &mechanism},
        {"listen", .text = &options.listen},
        {"root", .text = &options.root},
        {"accept-limit", .whole = &options.accept_limit, .min = 1, .max = unlimited},
        {"backlog", .whole = &options.backlog, .min = 1, .max = INT_MAX},
        {"max-connections", .whole = &options.max_connections, .min = 1, .max = unlimited},
        {"workers", .whole = &options.workers, .min = 1, .max = 256},
        {"threads", .whole = &options.threads, .min = 1, .max = 100000},
        {"cpu", .whole = &options.first_cpu, .min = 0, .max = 1023},
        {"reuse-port", .present = &options.reuse_port},
        {"sendfile", .present = &options.sendfile},
        {"self-timing", .present = &options.self_timing},
        {"exit-with-stdin", .present = &options.exit_with_stdin},
        {"list", .present = &options.list},
    };
    flags_parse(argc, argv, flags, COUNT_OF(flags));
    options.mechanism = mechanism_find(mechanism);
#ifndef __linux__
    if (options.sendfile)
        fail_usage("--sendfile needs Linux. Leave it out to use plain sends.");
#endif
}
