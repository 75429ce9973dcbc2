/* Command-line flags, described by a table. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#define UNLIMITED LONG_MAX

/* Exactly one of the four destinations is set. */
struct flag {
    const char *name;
    bool *present;
    const char **text;
    long *whole; /* takes "inf" where `max` is UNLIMITED */
    double *number;
    double min, max;
};

/* Stores each flag's value, or exits with a message that names the wrong one. */
void flags_parse(int argc, char **argv, const struct flag *flags, size_t flag_count);
