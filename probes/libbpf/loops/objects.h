/* Names what a descriptor referred to: a peer, a path or a pipe. */
#pragma once

#include <stdbool.h>

#include "shared_loops.h"

enum {
    OBJECT_NAME_BYTES = 256
};

/* False unless it is a socket whose other end has an address. */
bool name_peer(char name[OBJECT_NAME_BYTES], const struct object *object);
/* It may touch the target's file system: see inspector.h. */
void name_object(char name[OBJECT_NAME_BYTES], int pid, const struct object *object);
