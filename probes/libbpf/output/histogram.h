#pragma once

#include <stdint.h>

/* Prints the buckets that are not empty, or nothing if all are. */
void print_histogram(const char *name, const uint64_t *buckets);
