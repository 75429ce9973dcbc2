#pragma once

#include "support/fail.h"

/* Takes what malloc() or one of its kin returned. */
static inline void *or_fail(void *memory)
{
    if (!memory)
        fail("out of memory. The intervals written so far will open.");
    return memory;
}
