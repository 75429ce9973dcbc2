#include "support/numbering.h"

#include "support/allocation.h"
#include "support/hash.h"

static size_t start_of(const struct numbering *numbering, uint32_t number)
{
    return number ? numbering->ends[number - 1] : 0;
}

static size_t size_of(const struct numbering *numbering, uint32_t number)
{
    return numbering->ends[number] - start_of(numbering, number);
}

void *key_of(const struct numbering *numbering, uint32_t number)
{
    return numbering->bytes + start_of(numbering, number);
}

size_t numbered_bytes(const struct numbering *numbering)
{
    return start_of(numbering, numbering->count);
}

static uint32_t *slot_for(const struct numbering *numbering, const void *key, size_t size)
{
    for (uint64_t at = hash_of(key, size);; at++) {
        uint32_t *slot = &numbering->slots[at & (numbering->slot_count - 1)];
        if (!*slot || (size_of(numbering, *slot - 1) == size &&
                       memcmp(key_of(numbering, *slot - 1), key, size) == 0))
            return slot;
    }
}

static void add_slots(struct numbering *numbering)
{
    free(numbering->slots);
    numbering->slot_count = 2 * numbering->slot_count ?: 256;
    numbering->slots = or_fail(calloc(numbering->slot_count, sizeof *numbering->slots));
    for (uint32_t i = 0; i < numbering->count; i++)
        *slot_for(numbering, key_of(numbering, i), size_of(numbering, i)) = i + 1;
}

uint32_t number_of(struct numbering *numbering, const void *key, size_t size)
{
    if (2 * numbering->count >= numbering->slot_count)
        add_slots(numbering);
    uint32_t *slot = slot_for(numbering, key, size);
    if (*slot)
        return *slot - 1;
    size_t end = numbered_bytes(numbering) + size;
    if (end > numbering->bytes_room)
        numbering->bytes = or_fail(realloc(numbering->bytes, numbering->bytes_room = 2 * end));
    memcpy(numbering->bytes + end - size, key, size);
    numbering->ends = with_room(numbering->ends, numbering->count, sizeof *numbering->ends);
    numbering->ends[numbering->count] = end;
    return (*slot = ++numbering->count) - 1;
}

void numbering_clear(struct numbering *numbering)
{
    free(numbering->bytes);
    free(numbering->ends);
    free(numbering->slots);
    *numbering = (struct numbering){0};
}
