#pragma once

#include "support/fail.h"

/* Takes what malloc() or one of its kin returned. */
static inline void *or_fail(void *memory)
{
    if (!memory)
        fail("out of memory. The intervals written so far will open.");
    return memory;
}

/* Returns the array, with room for one more than `count`. It must have grown only this way. */
static inline void *with_room(void *array, size_t count, size_t element_bytes)
{
    return count & (count - 1) ? array
                               : or_fail(reallocarray(array, 2 * count ?: 1, element_bytes));
}
