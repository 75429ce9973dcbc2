/* Names what a descriptor referred to: a peer, a path or a pipe. */
#pragma once

#include <stddef.h>

#include "shared_loops.h"

void name_object(char *name, size_t size, int pid, const struct object *object);
