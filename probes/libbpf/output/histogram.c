#include "output/histogram.h"

#include "output/json.h"
#include "shared.h"

/* A reader takes as long over a new run as over this many zeros. */
enum {
    MOST_ZEROS_IN_A_RUN = 6
};

/* Prints the run that begins at `first`, and returns its last bucket. */
static unsigned print_run(const uint64_t *buckets, unsigned first)
{
    unsigned last = first;
    for (unsigned i = first; i < HISTOGRAM_BUCKETS && i <= last + MOST_ZEROS_IN_A_RUN + 1; i++)
        if (buckets[i])
            last = i;
    json_open(NULL, '[');
    json_uint(NULL, first);
    for (unsigned i = first; i <= last; i++)
        json_uint(NULL, buckets[i]);
    json_close(']');
    return last;
}

void print_histogram(const char *name, const uint64_t *buckets)
{
    bool opened = false;
    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
        if (!buckets[bucket])
            continue;
        if (!opened)
            json_open(name, '[');
        opened = true;
        bucket = print_run(buckets, bucket);
    }
    if (opened)
        json_close(']');
}
