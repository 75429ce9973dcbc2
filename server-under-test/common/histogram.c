#include "common/histogram.h"

#include <inttypes.h>
#include <string.h>

enum {
    STEPS = 1 << HISTOGRAM_STEP_BITS
};

static unsigned bucket_of(uint64_t value)
{
    if (value < STEPS)
        return (unsigned)value;
    unsigned shift = 63 - (unsigned)__builtin_clzll(value) - HISTOGRAM_STEP_BITS;
    unsigned bucket = shift * STEPS + (unsigned)(value >> shift);
    return bucket < HISTOGRAM_BUCKETS ? bucket : HISTOGRAM_BUCKETS - 1;
}

static uint64_t middle_of(unsigned bucket)
{
    if (bucket < STEPS)
        return bucket;
    unsigned shift = bucket / STEPS - 1;
    uint64_t lowest = (uint64_t)(bucket % STEPS + STEPS) << shift;
    return lowest + (UINT64_C(1) << shift) / 2;
}

void histogram_add(struct histogram *histogram, uint64_t value)
{
    counter_add(&histogram->buckets[bucket_of(value)], 1);
    counter_add(&histogram->sum, value);
    counter_add(&histogram->count, 1);
}

void histogram_clear(struct histogram *histogram)
{
    if (histogram->count)
        memset(histogram, 0, sizeof *histogram);
}

void histogram_merge(struct histogram *total, const struct histogram *part)
{
    if (part->count == 0)
        return;
    counter_add(&total->count, part->count);
    counter_add(&total->sum, part->sum);
    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
        if (part->buckets[bucket])
            counter_add(&total->buckets[bucket], part->buckets[bucket]);
}

uint64_t histogram_quantile(const struct histogram *histogram, double fraction)
{
    uint64_t seen = 0;
    unsigned bucket = 0;
    for (; bucket < HISTOGRAM_BUCKETS - 1; bucket++) {
        seen += histogram->buckets[bucket];
        if (seen > 0 && (double)seen >= fraction * (double)histogram->count)
            break;
    }
    return middle_of(bucket);
}

/* Several times faster than fprintf, which matters to whoever samples every few milliseconds. */
static char *prepend_decimal(char *text, uint64_t value)
{
    do
        *--text = (char)('0' + value % 10);
    while (value /= 10);
    return text;
}

void histogram_print_json(const struct histogram *histogram, FILE *out)
{
    fprintf(out, "{\"count\":%" PRIu64 ",\"sum\":%" PRIu64 ",\"buckets\":{", histogram->count,
            histogram->sum);
    /* Built from the end, as the digits of a number are. */
    char text[HISTOGRAM_BUCKETS * 40], *end = text + sizeof text, *start = end;
    for (unsigned bucket = histogram->count ? HISTOGRAM_BUCKETS : 0; bucket-- > 0;) {
        uint64_t count = histogram->buckets[bucket];
        if (count == 0)
            continue;
        if (start != end)
            *--start = ',';
        start = prepend_decimal(start, count);
        *--start = ':';
        *--start = '"';
        start = prepend_decimal(start, middle_of(bucket));
        *--start = '"';
    }
    fwrite(start, 1, (size_t)(end - start), out);
    fputs("}}", out);
}
