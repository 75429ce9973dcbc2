/* Starts the opener and the unwinder. They hold nothing that keeps a program attached. */
#pragma once

#include "unwinder/messages.h"

/*
 * Call it before any other process or thread starts. `loader` is our end of the line. NULL if the
 * maps cannot be made, and then loading the probe will say why.
 */
const struct unwinder_fds *start_unwinder(void);
