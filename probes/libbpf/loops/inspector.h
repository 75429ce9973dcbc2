/*
 * A child process that looks up the paths of the target's files for us. A hung file system can hold
 * such a lookup for good, and no signal ends it. The child holds nothing that keeps us attached.
 */
#pragma once

#include <stdint.h>

#include "loops/objects.h"

struct question {
    int pid;
    struct object object;
};

struct answer {
    char object[OBJECT_NAME_BYTES];
};

/* Call it before any thread starts, or anything is loaded. */
void inspector_start(void);
/* False if there is no answer yet. Asking the same again carries on from there. */
bool inspect(const struct question *question, struct answer *answer, uint64_t until_ns);
