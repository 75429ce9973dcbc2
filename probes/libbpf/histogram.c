#include "histogram.h"

#include "json.h"
#include "shared.h"

void print_histogram(const char *name, const uint64_t *buckets)
{
    bool opened = false;
    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
        if (!buckets[bucket])
            continue;
        if (!opened)
            json_open(name, '[');
        opened = true;
        json_open(NULL, '[');
        json_uint(NULL, bucket);
        json_uint(NULL, buckets[bucket]);
        json_close(']');
    }
    if (opened)
        json_close(']');
}
