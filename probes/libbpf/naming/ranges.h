/* Finds which of many ranges of addresses holds a given one. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct range {
    uint64_t start;
    uint32_t size;
    uint32_t rank; /* of those that hold an address, the highest wins */
    uint64_t value;
};

struct ranges {
    struct range *items;
    size_t count;
};

void ranges_add(struct ranges *ranges, struct range range);
/* Once all are added. */
void ranges_sort(struct ranges *ranges);
const struct range *ranges_find(const struct ranges *ranges, uint64_t address);
void ranges_free(struct ranges *ranges);
