#include "naming/ranges.h"

#include "support/allocation.h"

enum {
    /* Ranges seldom overlap, but for aliases and for a JIT's reuse of its memory. */
    MAX_OVERLAPS = 32
};

void ranges_add(struct ranges *ranges, struct range range)
{
    ranges->items = with_room(ranges->items, ranges->count, sizeof range);
    ranges->items[ranges->count++] = range;
}

static int by_start(const void *one, const void *other)
{
    const struct range *first = one, *second = other;
    if (first->start != second->start)
        return first->start < second->start ? -1 : 1;
    return (first->rank > second->rank) - (first->rank < second->rank);
}

void ranges_sort(struct ranges *ranges)
{
    if (ranges->count)
        qsort(ranges->items, ranges->count, sizeof *ranges->items, by_start);
}

const struct range *ranges_find(const struct ranges *ranges, uint64_t address)
{
    size_t low = 0, high = ranges->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ranges->items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    const struct range *best = NULL;
    for (size_t tried = 0; tried < MAX_OVERLAPS && tried < low; tried++) {
        const struct range *each = &ranges->items[low - 1 - tried];
        if (address - each->start < each->size && (!best || each->rank > best->rank))
            best = each;
    }
    return best;
}

void ranges_free(struct ranges *ranges)
{
    free(ranges->items);
    *ranges = (struct ranges){0};
}
